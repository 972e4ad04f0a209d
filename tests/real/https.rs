//! A model API behind TLS, with certificates from authorities that the test makes.

use crate::rig::Rig;
use crate::support::{Finished, Run, Running, Sandbox, assert_contains, wait_until};

const KEY: &str = "sk-0123456789abcdef";

struct Site {
    server: Running,
    sandbox: Sandbox,
}

impl Site {
    /// The authority `ours` vouches for the server under `name`. `other` has signed nothing.
    fn named(name: &str) -> Self {
        let sandbox = Sandbox::new();
        let openssl = which::which("openssl").expect("this test needs openssl");
        let certify = |file: &str, options: &str| {
            let line = format!(
                "req -x509 -days 1 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 \
                 -subj /CN={file} -keyout {file}.key -out {file}.pem {options}"
            );
            sandbox.command(&openssl, line.split_whitespace()).run().success();
        };
        certify("ours", "");
        certify("other", "");
        let leaf = format!("-addext basicConstraints=CA:FALSE -addext subjectAltName={name}");
        certify("server", &format!("-CA ours.pem -CAkey ours.key {leaf}"));

        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/real/tls_server.py");
        let python = Rig::install_dir().join("py/bin/python");
        let server = sandbox.command(python, ["-B", script, "server.pem", "server.key"]).start();
        wait_until("the server listens", || server.stdout_so_far().ends_with('\n'));
        Self { server, sandbox }
    }

    fn ask_trusting(&self, authority: &str) -> Finished {
        let printed = self.server.stdout_so_far();
        self.sandbox
            .relay_command(["run", "--model", "openai/m", "hi"])
            .env("OPENAI_BASE_URL", format!("https://127.0.0.1:{}", printed.trim()))
            .env("OPENAI_API_KEY", KEY)
            .env("SSL_CERT_FILE", self.sandbox.path(authority))
            .run()
    }

    fn got_the_key(&self) -> bool {
        self.server.stdout_so_far().contains(KEY)
    }
}

#[test]
fn a_trusted_server_is_asked() {
    let site = Site::named("IP:127.0.0.1");
    assert_eq!(site.ask_trusting("ours.pem").success().stdout, "TLSv1.3\n");
    assert!(site.got_the_key());
}

#[test]
fn a_server_that_cannot_prove_itself_gets_no_key() {
    for (name, authority, cause) in [
        ("IP:127.0.0.1", "other.pem", "SSL_CERT_FILE"),
        ("IP:127.0.0.1", "missing.pem", "SSL_CERT_FILE"),
        ("DNS:elsewhere.invalid", "ours.pem", "not valid for name"),
    ] {
        let site = Site::named(name);
        let stderr = site.ask_trusting(authority).exits_with(1).stderr;
        assert_contains(&stderr, "invalid peer certificate");
        assert_contains(&stderr, cause);
        assert!(!site.got_the_key());
    }
}
