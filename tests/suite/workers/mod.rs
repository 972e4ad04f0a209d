//! Runs on a worker.

mod faults;
mod groups;
mod manual;
mod running;
mod stopping;
mod untrusted;

use crate::support::pair::{Pair, assert_fails};
