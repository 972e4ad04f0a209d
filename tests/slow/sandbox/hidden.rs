//! The costly cases of `sandbox::hidden` in `tests/suite`.

use std::os::unix::net::UnixListener;

use crate::support::Sandbox;
use crate::support::fixtures::sandbox::{run, twins};

#[test]
fn the_sockets_of_docker_dbus_and_ssh_agent_are_gone() {
    let names = ["agent", "docker", "dbus", "run/bus", "run/podman/podman.sock", "run/other"];
    let prepare = |machine: &mut Sandbox| {
        let root = machine.root().display().to_string();
        machine.sh("mkdir -p ../run/podman");
        for name in names {
            UnixListener::bind(machine.root().join(name)).unwrap();
        }
        machine.set_env("SSH_AUTH_SOCK", format!("{root}/agent"));
        machine.set_env("DOCKER_HOST", format!("unix://{root}/docker"));
        machine.set_env("DBUS_SESSION_BUS_ADDRESS", format!("unix:path={root}/dbus,guid=1"));
        machine.set_env("XDG_RUNTIME_DIR", format!("{root}/run"));
    };
    for (machine, flags) in twins(prepare) {
        let all = names.join(" ");
        let script = format!("for it in {all}; do [ ! -S ../$it ] || echo $it; done > seen");
        run(&machine, &script, flags);
        let expected = if flags.is_empty() { &all } else { "run/other" };
        assert_eq!(machine.read("seen").trim().replace('\n', " "), expected);
    }
}

#[test]
fn the_environment_loses_other_providers_keys_also_by_way_of_relays_process() {
    let prepare = |machine: &mut Sandbox| {
        for name in ["AGENT_KEY", "OPENAI_API_KEY", "XAI_API_KEY", "RELAY_TOKEN", "PLAIN"] {
            machine.set_env(name, "marked");
        }
    };
    for (machine, flags) in twins(prepare) {
        let script = r"cat /proc/self/environ /proc/$PPID/environ | tr '\0' '\n' |
            sed -n 's/=marked$//p' | sort -u | tr '\n' ' ' > seen";
        run(&machine, script, flags);
        let others =
            if flags.is_empty() { "OPENAI_API_KEY PLAIN RELAY_TOKEN XAI_API_KEY" } else { "PLAIN" };
        assert_eq!(machine.read("seen"), format!("AGENT_KEY {others} "));
    }
}
