//! Where an HTTP server is, and the headers that let relay in.

use std::borrow::Cow;

use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use url::Url;

use crate::recorder::redact::{self, placeholder};
use crate::recorder::rpc;
use crate::run::{ErrorCode, Failure, Secrets};

/// This is far above the numbers that `export` gives out.
const FIRST_PLACEHOLDER: u32 = 900_001;

const HEADER_FORM: &str = "write it as --header 'Authorization: Bearer ${TOKEN}'";

#[derive(Clone)]
pub struct Endpoint {
    pub(super) url: Url,
    pub(super) headers: HeaderMap,
    secrets: Secrets,
    /// The values behind `secrets`, by the numbers of their placeholders.
    numbered: Vec<(u32, String)>,
}

impl Endpoint {
    /// Each header is `Name: value`, in which `${NAME}` is looked up with `variable`.
    pub fn new(
        url: &str,
        headers: &[String],
        variable: impl Fn(&str) -> Option<String>,
    ) -> Result<Self, Failure> {
        let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or_else(|| {
            invalid("--url is not an HTTP address", "write it as https://example.com/mcp")
        })?;
        let mut secrets: Vec<_> = url.password().map(String::from).into_iter().collect();
        for (name, value) in url.query_pairs() {
            // Elsewhere `key` is too common a name to mark a secret.
            secrets
                .extend(redact::secrets_in(if name == "key" { "api_key" } else { &name }, &value));
        }
        secrets.extend(url.query().map(String::from));

        let mut map = HeaderMap::new();
        for header in headers {
            let named = header.split_once(':').and_then(|(name, template)| {
                Some((name.trim().parse::<HeaderName>().ok()?, template.trim()))
            });
            let (name, template) =
                named.ok_or_else(|| invalid("a --header has no valid name", HEADER_FORM))?;
            let text = expand(template, &variable, &mut secrets)?;
            secrets.extend(redact::secrets_in(name.as_str(), &text));
            let mut value = HeaderValue::from_str(&text).map_err(|_| {
                invalid(format!("the header `{name}` holds a control character"), HEADER_FORM)
            })?;
            value.set_sensitive(true);
            map.append(name, value);
        }
        let mut numbered: Vec<_> = (FIRST_PLACEHOLDER..).zip(secrets.clone()).collect();
        let secrets = Secrets::new(secrets);
        numbered.retain(|(_, value)| secrets.are_in(value));
        Ok(Self { url, headers: map, secrets, numbered })
    }

    /// Returns a line in which a placeholder stands for each of the keys, so that it still replays.
    pub fn hide<'l>(&self, line: &'l [u8]) -> Cow<'l, [u8]> {
        let masked = self.secrets.mask_bytes(line);
        if masked == line {
            return line.into();
        }
        let Some(json) = rpc::parse(line) else { return masked.into() };
        let hidden = json.map_strings(|_, text| {
            let mut hidden = self.numbered.iter().fold(text.to_owned(), |text, (number, value)| {
                text.replace(value, &placeholder::spell(*number))
            });
            self.secrets.hide(&mut hidden);
            Some(hidden).filter(|hidden| hidden != text)
        });
        // What is left is in a number, which has to stay one.
        let blank = |text: String, (_, value): &(u32, String)| text.replace(value, "1");
        self.numbered.iter().fold(hidden.to_string(), blank).into_bytes().into()
    }

    /// Returns what [`Self::hide`] replaces, by the numbers of the placeholders.
    pub fn hidden(&self) -> &[(u32, String)] {
        &self.numbered
    }

    /// Returns the URL without the parts that may hold a key.
    pub fn public_url(&self) -> String {
        format!("{}{}", self.url.origin().ascii_serialization(), self.url.path())
    }

    pub fn secrets(&self) -> &Secrets {
        &self.secrets
    }
}

/// Fills in the variables, and adds their values to `secrets`.
fn expand(
    mut template: &str,
    variable: impl Fn(&str) -> Option<String>,
    secrets: &mut Vec<String>,
) -> Result<String, Failure> {
    let mut text = String::new();
    while let Some((before, rest)) = template.split_once("${") {
        let name;
        (name, template) = rest
            .split_once('}')
            .ok_or_else(|| invalid("a --header has a `${` without its `}`", HEADER_FORM))?;
        let value = variable(name).map(|value| value.trim().to_owned());
        let value = value.filter(|value| !value.is_empty()).ok_or_else(|| {
            let hint = "set it for relay; in an agent's settings, that is the server's `env`";
            invalid(format!("a --header needs the variable {name}, which is not set"), hint)
        })?;
        text.extend([before, &value]);
        secrets.push(value);
    }
    Ok(text + template)
}

fn invalid(message: impl Into<String>, hint: &str) -> Failure {
    Failure::new(ErrorCode::InvalidArgs, message).with_hint(hint)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn endpoint(url: &str, header: &str) -> Result<Endpoint, Failure> {
        let variable = |name: &str| (name == "KEY").then(|| "from-env-${KEY}\n".to_owned());
        Endpoint::new(url, &[header.to_owned()], variable)
    }

    #[test]
    fn keys_are_sent_but_not_shown() {
        let url = "https://me:from-userinfo@h/mcp?api_key=from-query";
        let endpoint = endpoint(url, "X-Auth: Key ${KEY}").unwrap();
        assert_eq!(endpoint.headers["x-auth"], "Key from-env-${KEY}");
        assert_eq!(endpoint.public_url(), "https://h/mcp");
        let text = "from-userinfo from-query from-env-${KEY}";
        assert_eq!(endpoint.secrets().mask(text), "*** *** ***");
    }

    #[test]
    fn a_message_stays_json_without_its_keys() {
        let endpoint = endpoint("https://h/mcp?key=123456789012&v=2", "A: b").unwrap();
        let hidden = endpoint.hide(br#"{"a":"is 123456789012","b":123456789012}"#);
        assert_eq!(String::from_utf8_lossy(&hidden), r#"{"a":"is <redacted:900001>","b":1}"#);
        assert_eq!(&*endpoint.hide(b"at /mcp?key=123456789012&v=2"), b"at /mcp?***");
    }

    #[test]
    fn a_mistake_is_named_without_quoting_the_value() {
        for (url, header, expected) in [
            ("localhost:80/hidden", "A: b", "not an HTTP address"),
            ("http://h", "Bearer hidden", "no valid name"),
            ("http://h", "A: hidden ${OTHER}", "variable OTHER, which is not set"),
            ("http://h", "A: ${hidden", "without its `}`"),
            ("http://h", "A: hidden\r\nB: c", "control character"),
        ] {
            let message = endpoint(url, header).err().unwrap().message;
            assert!(message.contains(expected) && !message.contains("hidden"), "{message}");
        }
    }
}
