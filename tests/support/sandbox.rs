//! A throw-away machine, from which relay cannot reach the developer's CLIs, keys or settings.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, Uid};
use tempfile::TempDir;

use super::process::processes;
use super::{ClosedPort, Finished, Run, Tree, wait_until};

/// The binary under test.
pub const RELAY: &str = env!("CARGO_BIN_EXE_relay");

const TOOLS: &[&str] = &[
    "awk", "basename", "cat", "chmod", "cp", "cut", "date", "dd", "dirname", "echo", "env",
    "false", "find", "git", "grep", "head", "kill", "ln", "ls", "mkdir", "mkfifo", "mv", "printf",
    "ps", "rm", "sed", "sh", "sleep", "sort", "tail", "tee", "touch", "tr", "true", "uname", "wc",
];

static TOOL_PATHS: LazyLock<Vec<PathBuf>> =
    LazyLock::new(|| TOOLS.iter().filter_map(|tool| which::which(tool).ok()).collect());

/// The variables that move the bundled local providers off their default ports.
const LOCAL_ENDPOINTS: &[&str] = &["LMSTUDIO_ENDPOINT", "LLAMACPP_ENDPOINT", "OLLAMA_HOST"];

/// Automatic maintenance would start one more process after each commit.
const GIT_CONFIG: &str = "[user]\nname = Test\nemail = test@example.invalid
[init]\ndefaultBranch = main\n[maintenance]\nauto = false\n";

/// Holds `home`, `work`, `bin` and `tmp`. Commands start in `work`, relative paths are relative to
/// it, and `bin` is the whole `PATH`.
pub struct Sandbox {
    root: PathBuf,
    env: BTreeMap<OsString, OsString>,
    _folder: TempDir,
    _closed_port: ClosedPort,
}

impl Default for Sandbox {
    fn default() -> Self {
        Self::new()
    }
}

impl Drop for Sandbox {
    /// A worker is nobody's child, so nothing else would end it. Its supervisors end the rest.
    fn drop(&mut self) {
        for worker in self.workers() {
            let _ = kill(worker, Signal::SIGKILL);
        }
    }
}

impl Sandbox {
    pub fn new() -> Self {
        Self::inside(&std::env::temp_dir())
    }

    pub fn inside(parent: &Path) -> Self {
        let folder = TempDir::with_prefix_in("relay-test-", parent).unwrap();
        let closed_port = ClosedPort::reserve();
        let nowhere = closed_port.url();
        let mut sandbox = Self {
            // On macOS the temporary folder is behind a symlink.
            root: folder.path().canonicalize().unwrap(),
            env: BTreeMap::new(),
            _folder: folder,
            _closed_port: closed_port,
        };
        for folder in [sandbox.home(), sandbox.work(), sandbox.bin(), sandbox.tmp()] {
            fs::create_dir(folder).unwrap();
        }
        for tool in TOOL_PATHS.iter() {
            sandbox.link_program(tool);
        }
        sandbox.write(sandbox.home().join(".gitconfig"), GIT_CONFIG);

        sandbox.set_env("HOME", sandbox.home());
        sandbox.set_env("PATH", sandbox.bin());
        sandbox.set_env("TMPDIR", sandbox.tmp());
        sandbox.set_env("RELAY_SEARCH_PATH", "");
        sandbox.set_env("GIT_CONFIG_NOSYSTEM", "1");
        sandbox.set_env("GIT_CEILING_DIRECTORIES", sandbox.root.clone());
        for name in LOCAL_ENDPOINTS {
            sandbox.set_env(name, &nowhere);
        }
        sandbox
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn home(&self) -> PathBuf {
        self.root.join("home")
    }

    pub fn work(&self) -> PathBuf {
        self.root.join("work")
    }

    pub fn bin(&self) -> PathBuf {
        self.root.join("bin")
    }

    pub fn tmp(&self) -> PathBuf {
        self.root.join("tmp")
    }

    /// relay's user layer.
    pub fn config_dir(&self) -> PathBuf {
        self.home().join(".config/relay")
    }

    pub fn state_dir(&self) -> PathBuf {
        self.home().join(".local/state/relay")
    }

    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.work().join(path)
    }

    /// Sets a variable for every later command.
    pub fn set_env(&mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) {
        self.env.insert(name.as_ref().into(), value.as_ref().into());
    }

    /// Writes a file, with the folders that it needs.
    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    /// Writes into the user layer: `relay.toml`, `providers.d/x.toml`, `roles/x.md`.
    pub fn write_config(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        self.write(self.config_dir().join(path), content)
    }

    #[track_caller]
    pub fn read(&self, path: impl AsRef<Path>) -> String {
        let path = self.path(path);
        match fs::read_to_string(&path) {
            Ok(text) => text,
            Err(error) => panic!("cannot read {}: {error}", path.display()),
        }
    }

    pub fn exists(&self, path: impl AsRef<Path>) -> bool {
        self.path(path).exists()
    }

    /// Ends an agent's `await NAME`.
    pub fn signal(&self, name: &str) {
        self.write(self.home().join(name), "");
    }

    /// Whether an agent has reached its `signal NAME`.
    pub fn signalled(&self, name: &str) -> bool {
        self.home().join(name).exists()
    }

    #[track_caller]
    pub fn await_signal(&self, name: &str) {
        wait_until(&format!("an agent signals `{name}`"), || self.signalled(name));
    }

    /// The copies and journals of isolated runs that are still in the state folder.
    pub fn leftover_copies(&self) -> usize {
        let folders = ["copies", "journals"].map(|name| self.state_dir().join(name).read_dir());
        folders.into_iter().flatten().flatten().count()
    }

    /// Puts a `/bin/sh` script on the `PATH`.
    pub fn fake_cli(&self, name: &str, script: &str) -> PathBuf {
        let path = self.bin().join(name);
        // A child writes it. A file that this process has open for writing leaks into whatever
        // another test forks meanwhile, and running it then fails with ETXTBSY.
        self.command("/bin/sh", ["-c", r#"rm -f "$0" && cat >"$0" && chmod +x "$0""#])
            .arg(&path)
            .run_with_stdin(format!("#!/bin/sh\n{script}\n"))
            .success();
        path
    }

    /// Adds a provider that is `script`: the prompt is its stdin and the answer its stdout.
    pub fn fake_provider(&self, id: &str, script: &str) {
        self.fake_cli(id, script);
        let manifest = format!("[cli]\nprogram = \"{id}\"\nstdin = \"{{{{prompt}}}}\"\n");
        self.write_config(format!("providers.d/{id}.toml"), manifest);
    }

    /// Puts a program from outside on the `PATH`, such as [`RELAY`].
    pub fn link_program(&self, program: impl AsRef<Path>) {
        let program = program.as_ref();
        std::os::unix::fs::symlink(program, self.bin().join(program.file_name().unwrap())).unwrap();
    }

    /// Puts the launcher of `--sandbox` on the `PATH`.
    pub fn link_bubblewrap(&self) {
        self.link_program(which::which("bwrap").expect("this test needs bubblewrap 0.11 or later"));
    }

    /// Makes `work` a repository and commits what it holds.
    pub fn git_init(&self) {
        self.git(["init", "--quiet"]);
        self.git(["add", "--all"]);
        self.git(["commit", "--quiet", "--allow-empty", "--message", "Start"]);
    }

    /// Runs git, which must succeed, and returns its stdout.
    #[track_caller]
    pub fn git(&self, args: impl IntoIterator<Item: AsRef<OsStr>>) -> String {
        // To search another `PATH` than its own, this process would have to fork.
        self.command(self.bin().join("git"), args).run().success().stdout
    }

    /// Runs a script as the user, and returns its stdout. Each command must succeed.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        self.command("/bin/sh", ["-ec", script]).run().success().stdout
    }

    /// The files in `work` as they are now.
    pub fn tree(&self) -> Tree {
        Tree::of(&self.work())
    }

    /// The refs, the index and the stash, which relay must leave alone.
    pub fn git_state(&self) -> String {
        self.sh("cat .git/HEAD; git for-each-ref; git ls-files --stage; git stash list")
    }

    /// Runs relay to its end, with an empty stdin.
    #[track_caller]
    pub fn relay(&self, args: impl IntoIterator<Item: AsRef<OsStr>>) -> Finished {
        self.relay_command(args).run()
    }

    /// For a run that needs more: add variables, then use a method of [`Run`].
    pub fn relay_command(&self, args: impl IntoIterator<Item: AsRef<OsStr>>) -> Command {
        self.command(RELAY, args)
    }

    /// relay, and whatever it starts, dies if it allocates more than `bytes`. Only Linux enforces it.
    pub fn capped_relay(
        &self,
        bytes: usize,
        args: impl IntoIterator<Item: AsRef<OsStr>>,
    ) -> Command {
        let script = format!(r#"ulimit -d {} && exec "$0" "$@""#, bytes >> 10);
        let mut command = self.command("/bin/sh", ["-c", &script, RELAY]);
        // Each thread's stack counts, so the cap must not depend on the number of cores.
        command.args(args).env("TOKIO_WORKER_THREADS", "2");
        command
    }

    /// relay, and whatever it starts, is held to file permissions even if the tests run as root.
    pub fn unprivileged_relay(&self, args: impl IntoIterator<Item: AsRef<OsStr>>) -> Command {
        if !Uid::effective().is_root() {
            return self.relay_command(args);
        }
        let setpriv = which::which("setpriv").expect("as root, this test needs Linux's setpriv");
        let dropped = "--bounding-set=-dac_override,-dac_read_search";
        let mut command = self.command(setpriv, [dropped, "--inh-caps=-all", RELAY]);
        command.args(args);
        command
    }

    /// The command lines of all that runs with this sandbox's `HOME`.
    pub fn processes(&self) -> Vec<String> {
        self.processes_by_id().into_values().collect()
    }

    pub fn processes_by_id(&self) -> BTreeMap<Pid, String> {
        self.processes_named("")
    }

    /// The processes that own this sandbox's detached runs.
    pub fn workers(&self) -> Vec<Pid> {
        self.processes_named("relay worker ").into_keys().collect()
    }

    fn processes_named(&self, prefix: &str) -> BTreeMap<Pid, String> {
        let home = format!("HOME={}", self.home().display());
        processes(prefix).into_iter().filter(|(_, command)| command.contains(&home)).collect()
    }

    #[track_caller]
    pub fn wait_for_workers(&self) {
        wait_until("no worker is left", || self.workers().is_empty());
    }

    #[track_caller]
    pub fn wait_until_idle(&self) {
        wait_until("no process is left", || self.processes().is_empty());
    }

    pub fn command(
        &self,
        program: impl AsRef<OsStr>,
        args: impl IntoIterator<Item: AsRef<OsStr>>,
    ) -> Command {
        let mut command = Command::new(program);
        command.args(args).env_clear().envs(&self.env).current_dir(self.work());
        command
    }
}
