//! The HTTP clients that the whole process shares.

use std::error::Error;
use std::sync::OnceLock;
use std::time::Duration;

use reqwest::{Client, ClientBuilder, redirect};
use url::{Host, Url};

use crate::run::{ErrorCode, Failure};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
const PROBE_TIMEOUT: Duration = Duration::from_secs(3);
/// rustls gives this error only a name.
const UNKNOWN_ISSUER: &str =
    "no trusted authority has signed it (add yours to the system's, or on Linux set SSL_CERT_FILE)";

/// Returns the shared client for `url`, built on first use. It follows no redirect, since that
/// could carry a key to another host, and reaches this machine without a proxy.
pub fn http_client(url: &Url) -> reqwest::Result<&'static Client> {
    static REMOTE: OnceLock<Client> = OnceLock::new();
    static LOCAL_TLS: OnceLock<Client> = OnceLock::new();
    static LOCAL_PLAIN: OnceLock<Client> = OnceLock::new();

    match (is_local(url), url.scheme()) {
        (false, _) => shared(&REMOTE, builder),
        (true, "https") => shared(&LOCAL_TLS, || builder().no_proxy()),
        // Reading the system's certificates takes milliseconds, and these requests need none.
        (true, _) => shared(&LOCAL_PLAIN, || builder().no_proxy().tls_certs_only([])),
    }
}

/// Checks that a server answers at `url`, with whatever status.
pub async fn reachable(url: &str) -> Result<(), Failure> {
    let url = super::parse_url(url)?;
    let probe = async { http_client(&url)?.get(url.clone()).timeout(PROBE_TIMEOUT).send().await };
    probe.await.map(drop).map_err(|error| {
        Failure::new(ErrorCode::Unavailable, format!("cannot reach {}", describe(error, &url)))
            .with_hint("check the server's address and that it is running")
    })
}

/// Names the server and the root cause. The rest of a URL may hold a password.
pub fn describe(error: reqwest::Error, url: &Url) -> String {
    let error = error.without_url();
    let mut cause: &dyn Error = &error;
    while let Some(deeper) = cause.source() {
        cause = deeper;
    }
    let cause = cause.to_string().replace("UnknownIssuer", UNKNOWN_ISSUER);
    format!("{}: {cause}", url.origin().ascii_serialization())
}

fn shared(
    cell: &'static OnceLock<Client>,
    builder: fn() -> ClientBuilder,
) -> reqwest::Result<&'static Client> {
    if let Some(client) = cell.get() {
        return Ok(client);
    }
    // On a machine without CA certificates only https need fail.
    let client = builder().build().or_else(|_| builder().tls_certs_only([]).build())?;
    Ok(cell.get_or_init(|| client))
}

fn builder() -> ClientBuilder {
    // This fails only if it was done before.
    #[expect(
        deprecated,
        reason = "ring lacks post-quantum key exchange; aws-lc takes minutes to build"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();
    Client::builder()
        .user_agent(concat!("relay/", env!("CARGO_PKG_VERSION")))
        .redirect(redirect::Policy::none())
        .connect_timeout(CONNECT_TIMEOUT)
}

fn is_local(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => {
            name.trim_end_matches('.').rsplit('.').next() == Some("localhost")
        }
        Some(Host::Ipv4(address)) => address.is_loopback() || address.is_unspecified(),
        Some(Host::Ipv6(address)) => {
            address.to_canonical().is_loopback() || address.is_unspecified()
        }
        None => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn knows_this_machine_by_any_of_its_names() {
        for (host, local) in [
            ("localhost", true),
            ("LOCALHOST.", true),
            ("models.localhost", true),
            ("127.8.0.1", true),
            ("0.0.0.0", true),
            ("[::1]", true),
            ("[::ffff:127.0.0.1]", true),
            ("localhost.example", false),
            ("notlocalhost", false),
            ("192.0.2.1", false),
        ] {
            assert_eq!(is_local(&format!("http://{host}:1/").parse().unwrap()), local, "{host}");
        }
    }
}
