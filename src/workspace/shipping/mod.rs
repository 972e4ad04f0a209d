//! Takes files to another machine, and brings the changed ones back.
//!
//! A [`Parcel`] names each file's content by its digest, so that only what the other side's
//! [`Blobs`] lack has to travel. Nothing that arrives is trusted.

mod blobs;
mod depot;
mod parcel;
#[cfg(test)]
mod tests;

pub use blobs::{Blob, Blobs, IncomingBlob};
pub use depot::{Depot, JobFolder, ignore_rules};
pub use parcel::{Parcel, Quota};
