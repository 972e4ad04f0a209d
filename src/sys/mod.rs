//! All that depends on the operating system. Nothing that it exports names a Unix type.

mod atomic;
mod files;
mod paths;
pub mod pipe;
mod process_table;
mod signals;
mod spawn;
mod stdio;
pub mod supervisor;
mod user;

pub use self::atomic::{create_atomically, write_atomically, write_atomically_via};
pub use self::files::{
    FileId, Mode, Stamp, append_private, copy_modified, copy_owner, create_private_folders,
    create_with_mode, file_id, is_named_pipe, make_private, make_readable, max_open_files,
    may_execute, remove_tree, set_aside, set_mode, status_changed, symlink,
};
pub use self::paths::{expand_tilde, os_bytes, os_str};
pub use self::signals::{on_stop_signal, stop_requested};
pub use self::spawn::{close_inherited_files, daemonize};
pub use self::spawn::{exit_status, in_own_process_group, relay_command};
pub use self::stdio::{close_stdout, stdin_has_data, unbuffered_stdout};
pub use self::user::{is_root, runtime_folder};

pub const IS_MACOS: bool = cfg!(target_os = "macos");
