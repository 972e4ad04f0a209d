//! A real server of `tests/rig/sites`, and a rig that can reach it but has no agent CLI.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::ops::{Deref, DerefMut};
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::TempDir;

use crate::rig::{Rig, SCRIPTS};
use crate::support::{Finished, RELAY, Run, Running, wait_until, wait_until_within};

/// A cluster on a busy machine can take minutes to start.
const LONGEST_START: Duration = Duration::from_secs(300);

/// Keeps the clusters from running side by side.
static CLUSTER: Mutex<()> = Mutex::new(());

/// Each has the name of its script and of its launcher.
#[derive(Clone, Copy, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Server {
    Ssh,
    Podman,
    Slurm,
    Kubernetes,
}

impl Server {
    fn vars(self) -> &'static str {
        match self {
            Self::Ssh => "host = 'far'",
            Self::Podman => "image = 'localhost/agents:test'\nhome = '/home/worker'",
            Self::Slurm => "",
            Self::Kubernetes => {
                "image = 'localhost/agents:test'\nhome = '/home/worker'\n\
                 namespace = 'relay'\nsecret = 'relay-logins'"
            }
        }
    }
}

/// Has every method of [`Rig`], whose `requests` are those of the far side's model.
pub struct Site {
    pub server: Server,
    script: Running,
    folder: TempDir,
    rig: Rig,
    _turn: Option<MutexGuard<'static, ()>>,
}

impl Site {
    pub fn start(server: Server) -> Self {
        let is_cluster = matches!(server, Server::Slurm | Server::Kubernetes);
        let turn = is_cluster.then(|| CLUSTER.lock().unwrap_or_else(PoisonError::into_inner));
        let (mut rig, programs) = (Rig::without_clis(), Rig::install_dir());
        let folder = TempDir::with_prefix_in("relay-site-", &programs).unwrap();
        let mut script = Command::new(format!("{SCRIPTS}/sites/start"))
            .arg(server.to_string())
            .args([folder.path(), rig.root(), RELAY.as_ref()])
            .env_clear()
            .envs([("PATH", "/usr/bin:/bin")])
            .envs([("RELAY_RIG", &programs), ("RELAY_RIG_OFFLINE", &programs)])
            .env("HOME", folder.path())
            .start();
        wait_until_within(LONGEST_START, "the server is ready", || {
            assert!(!script.has_exited(), "{server} did not start");
            script.stdout_so_far().ends_with("ready\n")
        });
        for (name, value) in script.stdout_so_far().lines().filter_map(|it| it.split_once('=')) {
            rig.set_env(name, value);
        }
        let site = Self { server, script, folder, rig, _turn: turn };
        site.set_vars("");
        site
    }

    /// Gives the launcher these variables, beside those that lead to the server.
    pub fn set_vars(&self, more: &str) {
        let (server, vars) = (self.server, self.server.vars());
        self.write_config("relay.toml", format!("[launchers.{server}.vars]\n{vars}\n{more}"));
    }

    /// A path of the far side of ssh or Slurm, as this side sees it.
    pub fn far_path(&self, path: &str) -> PathBuf {
        self.folder.path().join("root").join(path)
    }

    /// This side's end of the network link to the site.
    pub fn link(&self) -> String {
        format!("site{}", self.script.pid())
    }

    /// A command that can reach the server.
    pub fn client(&self, program: &str, args: impl IntoIterator<Item: AsRef<OsStr>>) -> Command {
        let mut command = match self.server {
            Server::Podman => self.command("in-site", [program]),
            _ => self.command(program, [""; 0]),
        };
        command.args(args);
        command
    }

    /// Runs a client's command line, which must succeed, and returns its stdout.
    #[track_caller]
    pub fn ask(&self, script: &str) -> String {
        self.client("sh", ["-ec", script]).run().success().stdout
    }

    pub fn run_command(&self, task: &str, flags: &[&str]) -> Command {
        let on = format!("--on={}", self.server);
        let mut command = self.client(RELAY, ["run", "--json", "--provider=claude", &on, task]);
        command.args(flags);
        command
    }

    pub fn run(&self, task: &str, flags: &[&str]) -> Finished {
        self.run_command(task, flags).run()
    }

    pub fn kill_relay(&self, running: Running) {
        let mut pid = running.pid();
        if self.server == Server::Podman {
            // `in-site` stays behind as relay's parent.
            let parent = pid.to_string();
            let child = || Command::new("pgrep").args(["-P", &parent]).run().stdout;
            wait_until("relay has started", || !child().is_empty());
            pid = child().trim().parse().unwrap();
        }
        kill(Pid::from_raw(pid), Signal::SIGKILL).unwrap();
        assert_eq!(running.wait().code, None);
    }

    /// The names of relay's containers, jobs or pods, in any state.
    pub fn jobs(&self) -> Vec<String> {
        let listing = self.ask(match self.server {
            Server::Ssh => return Vec::new(),
            Server::Podman => "podman ps --all --format '{{.Names}}'",
            Server::Slurm => "squeue --noheader --format %j",
            Server::Kubernetes => {
                "kubectl get pods -n relay --no-headers -o custom-columns=:metadata.name"
            }
        });
        listing.lines().filter(|name| name.starts_with("relay")).map(String::from).collect()
    }

    /// Runs a program of this machine among the site's processes.
    pub fn inside(&self, program: &str) -> Command {
        let namespaces = format!("/proc/{}/ns", self.script.pid());
        let mut command = Command::new("nsenter");
        command.arg(format!("--mount={namespaces}/mnt"));
        command.arg(format!("--pid={namespaces}/pid_for_children")).arg(program);
        command
    }

    /// The command line of each of the site's processes, by its id there.
    pub fn far_processes(&self) -> BTreeMap<String, String> {
        let listing = self.inside("ps").args(["-Awwo", "pid=,args="]).run().success().stdout;
        let processes = listing.lines().filter_map(|line| line.trim_start().split_once(' '));
        let others = processes.filter(|(_, command)| !command.starts_with("ps -Awwo"));
        others.map(|(pid, command)| (pid.into(), command.into())).collect()
    }
}

impl Drop for Site {
    /// Its files can be removed only once nothing writes to them.
    fn drop(&mut self) {
        drop(self.script.take_stdin());
        if !std::thread::panicking() {
            wait_until("the site has ended", || self.script.has_exited());
        }
    }
}

impl Deref for Site {
    type Target = Rig;

    fn deref(&self) -> &Rig {
        &self.rig
    }
}

impl DerefMut for Site {
    fn deref_mut(&mut self) -> &mut Rig {
        &mut self.rig
    }
}
