use std::ffi::c_int;
use std::io::Read;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::{env, io, ptr};

use nix::unistd::{Pid, getsid};

use super::{Identity, Process, bit};

/// Lists the descriptors of the process that reads it.
pub const OPEN_FILES: &str = "/dev/fd";

/// Offsets in the 64-bit `struct kinfo_proc` of `<sys/sysctl.h>`, which the libc crate lacks.
mod kinfo_proc {
    pub const START_SECONDS: usize = 0;
    pub const START_MICROS: usize = 8;
    pub const STATE: usize = 36;
    pub const CAUGHT_SIGNALS: usize = 236;
    pub const PARENT: usize = 560;
    pub const SIZE: usize = 648;
}

/// After an update this is the new program, which is why the lifeline carries a version.
pub fn own_program() -> io::Result<PathBuf> {
    env::current_exe()
}

pub fn adopt_orphans() -> bool {
    false
}

pub fn widen_pipe(_pipe: impl AsFd, _bytes: usize) {}

pub fn name_senders(_socket: &UnixStream) -> io::Result<()> {
    Ok(())
}

/// The system does not tell who wrote. Its sandbox has no process or mount of its own to find.
pub fn receive_with_sender(
    mut socket: &UnixStream,
    buffer: &mut [u8],
) -> io::Result<(usize, Option<Pid>)> {
    Ok((socket.read(buffer)?, None))
}

pub fn seen_by(_pid: Pid, path: &Path) -> PathBuf {
    path.to_owned()
}

/// kqueue does not report the end of a named pipe.
pub fn hears_every_ring(_folder: &Path) -> bool {
    false
}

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

/// `proc_pidinfo` would refuse a process of another user, such as `sudo`, or leave out its start.
pub fn process(pid: Pid) -> Option<Process> {
    let name = [libc::CTL_KERN, libc::KERN_PROC, libc::KERN_PROC_PID, pid.as_raw()];
    let info = sysctl(name, kinfo_proc::SIZE)?;
    let int = |offset| Some(i32::from_ne_bytes(*info.get(offset..)?.first_chunk()?));
    let unsigned = |offset| Some(u64::from(int(offset)?.cast_unsigned()));
    let seconds = u64::from_ne_bytes(*info.get(kinfo_proc::START_SECONDS..)?.first_chunk()?);
    Some(Process {
        id: Identity { pid, started: seconds * 1_000_000 + unsigned(kinfo_proc::START_MICROS)? },
        parent: Pid::from_raw(int(kinfo_proc::PARENT)?),
        session: getsid(Some(pid)).ok()?,
        alive: u32::from(*info.get(kinfo_proc::STATE)?) != libc::SZOMB,
        handles_sigterm: unsigned(kinfo_proc::CAUGHT_SIGNALS)? & bit(libc::SIGTERM) != 0,
    })
}

/// macOS does not say which signals are pending.
pub fn has_pending_sigterm(_pid: Pid) -> bool {
    false
}

/// Each argument ends in NUL.
pub fn arguments(pid: Pid) -> Option<Vec<u8>> {
    Some(arguments_and_environment(pid)?.0)
}

/// Each variable ends in NUL.
pub fn environment(pid: Pid) -> Option<Vec<u8>> {
    Some(arguments_and_environment(pid)?.1)
}

/// The kernel gives the count of arguments, the program's path, padding, and then both lists.
fn arguments_and_environment(pid: Pid) -> Option<(Vec<u8>, Vec<u8>)> {
    // SAFETY: the call has no preconditions.
    let size = usize::try_from(unsafe { libc::sysconf(libc::_SC_ARG_MAX) }).ok()?;
    let block = sysctl([libc::CTL_KERN, libc::KERN_PROCARGS2, pid.as_raw()], size)?;
    let (count, rest) = block.split_first_chunk()?;
    let count = usize::try_from(c_int::from_ne_bytes(*count)).ok()?;
    let after_path = rest.split_inclusive(|byte| *byte == 0).skip(1);
    let mut strings = after_path.skip_while(|string| **string == [0]);
    let arguments = strings.by_ref().take(count).flatten().copied().collect();
    Some((arguments, strings.flatten().copied().collect()))
}

fn sysctl<const N: usize>(mut name: [c_int; N], mut size: usize) -> Option<Vec<u8>> {
    let mut value = vec![0_u8; size];
    // SAFETY: `name` has `N` items, and `value` is valid for writes of `size` bytes.
    let result = unsafe {
        libc::sysctl(
            name.as_mut_ptr(),
            N.try_into().ok()?,
            value.as_mut_ptr().cast(),
            &raw mut size,
            ptr::null_mut(),
            0,
        )
    };
    value.truncate(size);
    (result == 0).then_some(value)
}
