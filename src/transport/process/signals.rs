//! The signals that ask relay to stop.

use std::ffi::c_int;
use std::{mem, ptr};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

pub const ALL: [c_int; 3] = [SIGINT, SIGTERM, SIGHUP];

/// SIGINT, SIGTERM and SIGHUP, less those that relay was started to ignore, as by `nohup`.
pub fn stop_signals() -> impl Iterator<Item = c_int> {
    ALL.into_iter().filter(|signal| !is_ignored(*signal))
}

fn is_ignored(signal: c_int) -> bool {
    // SAFETY: zero is valid for the struct, and without a new action the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &raw mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}
