//! Finds what looks like a secret, by its shape or by the name that it is given.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

/// Shorter values are flags and blanks such as `no`.
const MIN_SECRET_BYTES: usize = 4;

/// How a name ends, in lower case and without separators, if its value is a secret.
const SECRET_NAMES: &[&str] = &[
    "accesskey",
    "apikey",
    "apikeys",
    "authorization",
    "cookie",
    "credential",
    "credentials",
    "passphrase",
    "passwd",
    "password",
    "privatekey",
    "secret",
    "secretkey",
    "token",
];
const HARMLESS_NAMES: &[&str] = &["continuationtoken", "nexttoken", "pagetoken", "progresstoken"];

const PRIVATE_KEY: &str =
    r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?:-?[\w+/=:,\\ \r\n])*(?:-----END [A-Z ]+-----)?";

/// What each is called, and a pattern whose first group is the secret.
const SHAPES: &[(&str, &str)] = &[
    ("an API key", r"\b((?:sk|xai|gsk)[-_][\w-]{20,}|AIza[\w-]{35}|(?:hf|npm)_[[:alnum:]]{30,})"),
    ("a GitHub or GitLab token", r"\b((?:gh[pousr]_|github_pat_|glpat-)[\w-]{20,})"),
    ("a Slack token", r"\b(xox[a-z]-[\w-]{10,})"),
    ("an AWS key", r"\b(A[KS]IA[A-Z0-9]{16})\b"),
    ("a JSON web token", r"\b(eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]*)"),
    ("an authorization value", r"\b(?:Bearer|: Basic) ([\w.~+/-]{16,}=*)"),
    ("cookies", r#"(?i:\bcookie): *([\w.-]+=[^\s;"\\]*(?:; *[\w.-]+=[^\s;"\\]*)+)"#),
    ("a password", r#"(?:_PASS|\bPwd)=([^\s;&$"'\\][^\s;&"'\\]{3,})"#),
    ("a password in XML", r"<(?i:password|secret|token|api-?key)>([^<\s]{4,})</"),
    ("a password in a URL", r#"://[\w.%+-]*:([[:graph:]&&[^/@"\\]]+)@"#),
];

static KNOWN_SHAPES: LazyLock<Vec<(&str, Regex)>> = LazyLock::new(|| {
    let shapes = SHAPES.iter().map(|(what, shape)| (*what, pattern(shape)));
    shapes.chain([("a private key", pattern(&format!("({PRIVATE_KEY})")))]).collect()
});

/// A name, and the `=` or `:` that gives it a value in a text.
static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| {
    let endings = SECRET_NAMES.join("|").replace("key", "[-_]?key");
    pattern(&format!(r#"([\w.-]*(?i:{endings}))["']?[ \t]*[=:][ \t]*(?:(?:Bearer|Basic) )?"#))
});

/// Compiles a constant pattern. Words are ASCII, which keeps the search linear and quick.
pub fn pattern(source: &str) -> Regex {
    let source = source.replace(r"\w", "[0-9A-Za-z_]").replace(r"\b", r"(?-u:\b)");
    Regex::new(&source).expect("the pattern is a constant")
}

pub struct Finding {
    pub span: Range<usize>,
    pub what: String,
}

/// Finds the likely secrets in `text`, which is the value of `key`.
pub fn find(key: &str, text: &str) -> Vec<Finding> {
    let named = |name: &str, span| Finding { span, what: format!("the value of `{name}`") };
    let mut found = Vec::new();
    if is_secret_name(key) && text.len() >= MIN_SECRET_BYTES {
        let secret = text.strip_prefix("Bearer ").unwrap_or(text);
        found.push(named(key, text.len() - secret.len()..text.len()));
    }
    for (what, shape) in KNOWN_SHAPES.iter().filter(|(_, shape)| shape.is_match(text)) {
        let secrets = shape.captures_iter(text).filter_map(|found| found.get(1));
        found.extend(secrets.map(|secret| Finding { span: secret.range(), what: (*what).into() }));
    }
    let mut searched = 0;
    while let Some(assignment) = ASSIGNMENT.captures_at(text, searched) {
        let (name, start) = (&assignment[1], assignment.get_match().end());
        let (value, is_likely) = assigned_value(&assignment[0], &text[start..]);
        searched = start + value.end;
        if is_likely && is_secret_name(name) {
            found.push(named(name, start + value.start..searched));
        } else if value.start > 0 {
            searched = start;
        }
    }
    found
}

/// Says where the value is in `rest`, and whether it looks like a secret rather than prose or code.
fn assigned_value(assignment: &str, rest: &str) -> (Range<usize>, bool) {
    if let Some(quote @ ('"' | '\'')) = rest.chars().next() {
        let mut escaped = false;
        let length = rest[1..].find(|c| {
            let closes = c == '\n' || (c == quote && !escaped);
            escaped = c == '\\' && !escaped;
            closes
        });
        let length = length.unwrap_or(rest.len() - 1);
        return (1..1 + length, length >= MIN_SECRET_BYTES);
    }
    let is_end = |c: char| c.is_whitespace() || r#""'\,;&<>()[]{}"#.contains(c);
    let value = rest.split(is_end).next().unwrap_or_default();
    let is_variable = assignment.ends_with('=') && !assignment.contains(' ');
    // In JSON, what has no quotes is a number.
    let is_json = assignment.contains('"');
    let is_mixed =
        value.len() >= 2 * MIN_SECRET_BYTES && value.contains(|c: char| c.is_ascii_digit());
    let is_likely = value.len() >= MIN_SECRET_BYTES && !value.starts_with('$') && !is_json;
    (0..value.len(), is_likely && (is_variable || is_mixed))
}

fn is_secret_name(name: &str) -> bool {
    let name = name.to_lowercase().replace(['-', '_'], "");
    let ends_as = |endings: &[&str]| endings.iter().any(|ending| name.ends_with(ending));
    ends_as(SECRET_NAMES) && !ends_as(HARMLESS_NAMES)
}

/// Returns the length of the private key that `text` starts with.
pub fn private_key_length(text: &str) -> Option<usize> {
    static AT_START: LazyLock<Regex> = LazyLock::new(|| pattern(&format!("^{PRIVATE_KEY}")));
    AT_START.find(text).map(|key| key.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_found_and_their_look_alikes_are_not() {
        let filler = "a1B2".repeat(6);
        let (api_key, token) = (format!("sk-{filler}"), format!("ghp_{filler}"));
        let private_key = format!("-----BEGIN {0}-----\nAA\n-----END {0}-----", "PRIVATE KEY");
        for (key, text, expected) in [
            ("password", "two words", Some("two words")),
            ("X-Api-Key", "abcd", Some("abcd")),
            ("Authorization", "Bearer abcd", Some("abcd")),
            ("", &format!("use {api_key}."), Some(&api_key)),
            ("", &format!("é{token}é"), Some(&token)),
            ("", &format!("{private_key}\nmore"), Some(&private_key)),
            ("", &format!("[\"{}\", 1]", &private_key[..29]), Some(&private_key[..29])),
            ("", "postgres://me:s3cret@db/x", Some("s3cret")),
            ("", "A=1\nDB_PASSWORD=hunter\nB=2", Some("hunter")),
            ("", "https://h/?access_token=abcd&x=1", Some("abcd")),
            ("", r#"{"apiKey": "a\"bcd", "n": 1}"#, Some(r#"a\"bcd"#)),
            ("", "secret: 0123abcd", Some("0123abcd")),
            ("api_keys", "abcd", Some("abcd")),
            ("", "Cookie: a=1; b=2\nHost: h", Some("a=1; b=2")),
            ("", "DB_PASS=hunter PWD=/home BYPASS=true", Some("hunter")),
            ("", "Server=s;Pwd=hunter;", Some("hunter")),
            ("", "<Password>hunter</Password>", Some("hunter")),
            ("progressToken", "abcd-1234", None),
            ("", "next_page_token=abcd1234", None),
            ("", "token: string; password = read_password(); TOKEN=$TOKEN", None),
            ("", r#"{"token": 12345678, "max_tokens": "4096"}"#, None),
            ("", "a task-based-approach-to-everything, http://host:8080/@me", None),
        ] {
            let found: Vec<_> = find(key, text).into_iter().map(|one| &text[one.span]).collect();
            assert_eq!(found, Vec::from_iter(expected), "{text}");
        }
    }
}
