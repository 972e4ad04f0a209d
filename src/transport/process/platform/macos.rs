use std::ffi::c_int;
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::{env, io, mem, ptr};

use nix::unistd::{Pid, getsid};

use super::{Identity, Process};

/// After an update this is the new program, which is why the lifeline carries a version.
pub fn own_program() -> io::Result<PathBuf> {
    env::current_exe()
}

pub fn adopt_orphans() -> bool {
    false
}

pub fn allow_huge_pages() {}

pub fn widen_pipe(_pipe: impl AsFd, _bytes: usize) {}

pub fn pids() -> Vec<Pid> {
    // SAFETY: given no buffer, the call only counts.
    let count = unsafe { libc::proc_listallpids(ptr::null_mut(), 0) };
    // Doubled, for processes that start between the two calls.
    let mut pids: Vec<libc::pid_t> = vec![0; usize::try_from(count).unwrap_or(0) * 2];
    let size = c_int::try_from(size_of_val(pids.as_slice())).unwrap_or(0);
    // SAFETY: the buffer holds at least `size` bytes.
    let count = unsafe { libc::proc_listallpids(pids.as_mut_ptr().cast(), size) };
    pids.truncate(usize::try_from(count).unwrap_or(0));
    pids.into_iter().filter(|pid| *pid > 0).map(Pid::from_raw).collect()
}

pub fn process(pid: Pid) -> Option<Process> {
    // SAFETY: the struct is plain integers, for which zero is valid.
    let mut info: libc::proc_bsdinfo = unsafe { mem::zeroed() };
    let size = c_int::try_from(size_of_val(&info)).ok()?;
    // SAFETY: `info` is valid for writes of `size` bytes.
    let written = unsafe {
        libc::proc_pidinfo(pid.as_raw(), libc::PROC_PIDTBSDINFO, 0, (&raw mut info).cast(), size)
    };
    if written != size {
        return None;
    }
    Some(Process {
        id: Identity { pid, started: info.pbi_start_tvsec * 1_000_000 + info.pbi_start_tvusec },
        parent: Pid::from_raw(info.pbi_ppid.cast_signed()),
        session: getsid(Some(pid)).ok()?,
        alive: info.pbi_status != libc::SZOMB,
    })
}

/// Each ended by NUL. The kernel gives their count, the program's path, padding, and then them.
pub fn arguments(pid: Pid) -> Option<Vec<u8>> {
    let block = sysctl([libc::CTL_KERN, libc::KERN_PROCARGS2, pid.as_raw()])?;
    let (count, rest) = block.split_first_chunk()?;
    let count = usize::try_from(c_int::from_ne_bytes(*count)).ok()?;
    let after_path = rest.split_inclusive(|byte| *byte == 0).skip(1);
    let strings = after_path.skip_while(|string| **string == [0]);
    Some(strings.take(count).flatten().copied().collect())
}

fn sysctl(mut name: [c_int; 3]) -> Option<Vec<u8>> {
    // SAFETY: the call has no preconditions.
    let mut size = usize::try_from(unsafe { libc::sysconf(libc::_SC_ARG_MAX) }).ok()?;
    let mut value = vec![0_u8; size];
    // SAFETY: `name` has three items, and `value` is valid for writes of `size` bytes.
    let result = unsafe {
        libc::sysctl(
            name.as_mut_ptr(),
            3,
            value.as_mut_ptr().cast(),
            &raw mut size,
            ptr::null_mut(),
            0,
        )
    };
    value.truncate(size);
    (result == 0).then_some(value)
}
