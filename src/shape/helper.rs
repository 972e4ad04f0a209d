use core::net::Ipv6Addr;
use std::borrow::Cow;

use serde_json::Value;
use strum::{EnumString, VariantNames};

use super::{Want, as_text, content_text};
use crate::run::text;

/// A function that a template may call. Each gives text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Helper {
    Join,
    Json,
    Url,
    TrimEnd,
    Text,
    BaseUrl,
    /// Its pattern is compiled with the template, so [`Helper::call`] does not run it.
    Match,
}

impl Helper {
    pub fn parameters(self) -> &'static [Want] {
        match self {
            Self::Join => &[Want::Texts, Want::Text],
            Self::Json | Self::Text => &[Want::Anything],
            Self::Url => &[Want::Text],
            Self::TrimEnd | Self::BaseUrl | Self::Match => &[Want::Text, Want::Text],
        }
    }

    pub fn example(self) -> &'static str {
        match self {
            Self::Join => "{{join tools.allow ','}}",
            Self::Json => "{{json output_schema}}",
            Self::Url => "{{url model}}",
            Self::TrimEnd => "{{trim_end vars.base_url '/'}}",
            Self::Text => "{{text event.message.content}}",
            Self::BaseUrl => "{{base_url vars.host '8080'}}",
            Self::Match => "{{match event.message 'status ([0-9]+)'}}",
        }
    }

    pub fn call(self, arguments: &[Cow<'_, Value>]) -> Option<String> {
        Some(match (self, arguments) {
            (Self::Join, [list, separator]) => {
                let items: Vec<_> = list.as_array()?.iter().map(as_text).collect();
                items.join(&as_text(separator))
            }
            (Self::Json, [value]) => value.to_string(),
            (Self::Url, [part]) => text::for_url(&as_text(part)),
            (Self::TrimEnd, [text, ending]) => {
                let text = as_text(text);
                text.strip_suffix(&*as_text(ending)).unwrap_or(&text).to_owned()
            }
            (Self::Text, [content]) => content_text(content).into_owned(),
            (Self::BaseUrl, [address, port]) => base_url(&as_text(address), &as_text(port)),
            _ => return None,
        })
    }
}

/// Completes an address such as `box`, `:8080` or `::1`. With a scheme, that gives the usual port.
fn base_url(address: &str, usual_port: &str) -> String {
    let (scheme, rest) =
        address.split_once("://").map_or((None, address), |(scheme, rest)| (Some(scheme), rest));
    let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    let authority = if authority.parse::<Ipv6Addr>().is_ok() {
        format!("[{authority}]")
    } else if authority.is_empty() || authority.starts_with(':') {
        format!("localhost{authority}")
    } else {
        authority.to_owned()
    };
    let has_port = authority.rsplit([']', '@']).next().is_some_and(|end| end.contains(':'));
    let path = path.trim_end_matches('/');
    match scheme {
        None if !has_port => format!("http://{authority}:{usual_port}{path}"),
        _ => format!("{}://{authority}{path}", scheme.unwrap_or("http")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_completed_to_a_url() {
        for (address, url) in [
            ("box", "http://box:80"),
            ("box/", "http://box:80"),
            ("box/models/", "http://box:80/models"),
            ("box:1", "http://box:1"),
            ("me:secret@box", "http://me:secret@box:80"),
            (":1", "http://localhost:1"),
            ("::1", "http://[::1]:80"),
            ("[::1]", "http://[::1]:80"),
            ("[::1]:1/", "http://[::1]:1"),
            ("https://box/v1/", "https://box/v1"),
            ("http://:1", "http://localhost:1"),
        ] {
            assert_eq!(base_url(address, "80"), url);
        }
    }
}
