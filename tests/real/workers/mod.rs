//! Runs on each bundled worker launcher, with its real client and server.

mod everywhere;
pub mod site;
mod ssh;
mod watch;

mod full {
    mod kubernetes;
    mod podman;
    mod slurm;
}
