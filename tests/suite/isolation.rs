//! Every other test counts on the sandbox to keep relay away from the developer's machine.

use std::net::TcpStream;

use crate::support::{Run, Sandbox};

#[test]
fn a_command_inherits_nothing() {
    let sandbox = Sandbox::new();
    sandbox.fake_cli("probe", r#"echo "$HOME ${CARGO-unset} [${RELAY_SEARCH_PATH-unset}] $PATH""#);

    let seen = sandbox.command("sh", ["-c", "probe"]).run().success().stdout;

    assert_eq!(
        seen,
        format!("{} unset [] {}\n", sandbox.home().display(), sandbox.bin().display())
    );
}

#[test]
fn local_model_servers_are_out_of_reach() {
    let sandbox = Sandbox::new();
    let url = sandbox.command("sh", ["-c", "printf %s $LMSTUDIO_ENDPOINT"]).run().stdout;

    let error = TcpStream::connect(url.trim_start_matches("http://")).unwrap_err();

    assert_eq!(error.kind(), std::io::ErrorKind::ConnectionRefused);
}
