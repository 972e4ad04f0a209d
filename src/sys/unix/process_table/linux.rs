use std::io::IoSliceMut;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::{fs, io};

use nix::fcntl::{FcntlArg, fcntl};
use nix::sys::prctl;
use nix::sys::socket::{
    ControlMessageOwned, MsgFlags, UnixCredentials, recvmsg, setsockopt, sockopt,
};
use nix::sys::statfs::statfs;
use nix::unistd::Pid;

use super::{Identity, Process, bit};

/// Lists the descriptors of the process that reads it.
pub const OPEN_FILES: &str = "/proc/self/fd";

/// Finds this very program, even if its file has been replaced or deleted.
pub fn own_program() -> io::Result<PathBuf> {
    Ok("/proc/self/exe".into())
}

/// Makes this process the parent of its orphaned descendants, and says whether that worked.
pub fn adopt_orphans() -> bool {
    prctl::set_child_subreaper(true).is_ok()
}

/// A pipe that the system will not widen still works.
pub fn widen_pipe(pipe: impl AsFd, bytes: usize) {
    if let Ok(bytes) = bytes.try_into() {
        let _ = fcntl(pipe, FcntlArg::F_SETPIPE_SZ(bytes));
    }
}

/// A named pipe does not reach across the machines that share a network file system.
pub fn hears_every_ring(folder: &Path) -> bool {
    const SHARED: [u32; 9] = [
        0x0000_6969, // NFS
        0xFF53_4D42, // CIFS
        0xFE53_4D42, // SMB2
        0x00C3_6400, // Ceph
        0x0BD0_0BD0, // Lustre
        0x4750_4653, // GPFS
        0x1983_0326, // BeeGFS
        0x0102_1997, // 9P
        0x6573_5546, // FUSE
    ];
    statfs(folder).is_ok_and(|found| !SHARED.contains(&(found.filesystem_type().0 as u32)))
}

/// Makes [`receive_with_sender`] tell who wrote, even from another namespace of pids.
pub fn name_senders(socket: &UnixStream) -> io::Result<()> {
    Ok(setsockopt(socket, sockopt::PassCred, &true)?)
}

pub fn receive_with_sender(
    socket: &UnixStream,
    buffer: &mut [u8],
) -> io::Result<(usize, Option<Pid>)> {
    let (mut buffers, mut space) = ([IoSliceMut::new(buffer)], nix::cmsg_space!(UnixCredentials));
    let message =
        recvmsg::<()>(socket.as_raw_fd(), &mut buffers, Some(&mut space), MsgFlags::empty())?;
    let sender = message.cmsgs().into_iter().flatten().find_map(|it| match it {
        ControlMessageOwned::ScmCredentials(sender) => Some(Pid::from_raw(sender.pid())),
        _ => None,
    });
    Ok((message.bytes, sender))
}

/// Returns a path to what the process has at the full `path`, among its own mounts.
pub fn seen_by(pid: Pid, path: &Path) -> PathBuf {
    Path::new(&format!("/proc/{pid}/root")).join(path.strip_prefix("/").unwrap_or(path))
}

pub fn pids() -> Vec<Pid> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .map(Pid::from_raw)
        .collect()
}

pub fn process(pid: Pid) -> Option<Process> {
    parse_stat(pid, &String::from_utf8_lossy(&read(pid, "stat")?))
}

/// Each argument ends in NUL.
pub fn arguments(pid: Pid) -> Option<Vec<u8>> {
    read(pid, "cmdline")
}

/// Each variable ends in NUL.
pub fn environment(pid: Pid) -> Option<Vec<u8>> {
    read(pid, "environ")
}

/// Whether a frozen process was sent SIGTERM.
pub fn has_pending_sigterm(pid: Pid) -> bool {
    let status = read(pid, "status").unwrap_or_default();
    let status = String::from_utf8_lossy(&status);
    let pending = status.lines().find_map(|line| line.strip_prefix("ShdPnd:"));
    pending
        .and_then(|set| u64::from_str_radix(set.trim(), 16).ok())
        .is_some_and(|set| set & bit(libc::SIGTERM) != 0)
}

fn read(pid: Pid, file: &str) -> Option<Vec<u8>> {
    fs::read(format!("/proc/{pid}/{file}")).ok()
}

fn parse_stat(pid: Pid, stat: &str) -> Option<Process> {
    // The second field is a name in brackets, which may itself hold spaces and brackets.
    let fields: Vec<_> = stat.rsplit_once(") ")?.1.split(' ').collect();
    // The fields are numbered as in proc_pid_stat(5).
    let field = |number: usize| fields.get(number - 3).copied();
    let (state, threads) = (field(3)?, field(20)?);
    let signals = |number| field(number)?.parse::<u64>().ok();
    let (blocked, ignored, caught) = (signals(32)?, signals(33)?, signals(34)?);
    // A program that reads signals from a descriptor blocks them. So does a shell while it starts a
    // command, but that blocks even SIGSEGV.
    let awaited = if blocked & bit(libc::SIGSEGV) == 0 { blocked & !ignored } else { 0 };
    Some(Process {
        id: Identity { pid, started: field(22)?.parse().ok()? },
        parent: Pid::from_raw(field(4)?.parse().ok()?),
        // All that are being reaped show session -1, which must not relate them.
        session: Pid::from_raw(field(6)?.parse().ok().filter(|session| *session >= 0)?),
        // A process whose first thread has ended reads as a zombie while the others go on.
        alive: !matches!((state, threads), ("Z" | "X", "0" | "1")),
        handles_sigterm: (caught | awaited) & bit(libc::SIGTERM) != 0,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_pose_as_other_fields() {
        let pid = Pid::from_raw(9);
        let stat = "9 (a) Z 1 1 1) S 7 8 5 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0 4242 0 0 0 0 0 0 0 0 0 0 0 16384";
        let expected = Process {
            id: Identity { pid, started: 4242 },
            parent: Pid::from_raw(7),
            session: Pid::from_raw(5),
            alive: true,
            handles_sigterm: true,
        };
        assert_eq!(parse_stat(pid, stat), Some(expected));
    }
}
