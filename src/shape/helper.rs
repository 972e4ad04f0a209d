use std::borrow::Cow;

use serde_json::Value;
use strum::{EnumString, VariantNames};

use super::{Want, as_text};
use crate::job::text;

/// A function that a template may call. Each gives text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Helper {
    Join,
    Json,
    Url,
    TrimEnd,
    /// Its pattern is compiled with the template, so [`Helper::call`] does not run it.
    Match,
}

impl Helper {
    pub fn parameters(self) -> &'static [Want] {
        match self {
            Self::Join => &[Want::Texts, Want::Text],
            Self::Json => &[Want::Anything],
            Self::Url => &[Want::Text],
            Self::TrimEnd | Self::Match => &[Want::Text, Want::Text],
        }
    }

    pub fn example(self) -> &'static str {
        match self {
            Self::Join => "{{join tools.allow ','}}",
            Self::Json => "{{json output_schema}}",
            Self::Url => "{{url model}}",
            Self::TrimEnd => "{{trim_end vars.base_url '/'}}",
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
            _ => return None,
        })
    }
}
