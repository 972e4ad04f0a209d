//! All that depends on the operating system. Nothing that it exports names a platform's own type.
//!
//! `unix` and `windows` export the same names, and the other files serve both.

mod atomic;
mod lease;
mod metadata;
mod paths;
pub mod supervisor;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

pub use self::atomic::{create_atomically, write_atomically, write_atomically_via};
pub use self::metadata::{FileId, Mode, Stamp};
pub use self::paths::{expand_tilde, os_bytes, set_aside};
pub use self::platform::files::{
    append_private, copy_modified, copy_owner, create_private_folders, create_with_mode, file_id,
    is_named_pipe, make_private, make_readable, max_open_files, may_execute, os_str, remove_tree,
    set_mode, status_changed, symlink,
};
pub use self::platform::signals::{on_stop_signal, stop_requested};
pub use self::platform::spawn::{
    SHELL, close_inherited_files, daemonize, exit_status, in_own_process_group, relay_command,
};
pub use self::platform::stdio::{close_stdout, stdin_has_data, unbuffered_stdout};
pub use self::platform::user::{is_root, runtime_folder};
pub use self::platform::{doorbell, pipe};
#[cfg(unix)]
use self::unix as platform;
#[cfg(windows)]
use self::windows as platform;

pub const IS_MACOS: bool = cfg!(target_os = "macos");
