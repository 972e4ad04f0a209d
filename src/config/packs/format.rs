//! The text of a lock file. A project's is a stranger's, so every value is checked.

use serde::Deserialize;

use super::Pack;
use super::address::{Address, check_ref, hide_logins, is_commit};
use crate::config::Limits;
use crate::diagnostic::{Diagnostic, Source};
use crate::manifest::{self, Located, Syntax};

const HEADER: &str = "# relay writes this file. A later pack wins over an earlier one.\n";
const MEND: &str = "mend the file, or take it back from git";

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct LockSpec {
    #[serde(rename = "format")]
    _format: Option<u64>,
    packs: Vec<Located<PackSpec>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct PackSpec {
    name: Option<Located<String>>,
    url: Option<Located<String>>,
    r#ref: Option<Located<String>>,
    commit: Option<Located<String>>,
}

/// Each pack is located at its name.
pub fn parse(file: &Source) -> Result<Vec<Located<Pack>>, Diagnostic> {
    // A diagnostic quotes its line.
    let source = Source::new(&file.path, &hide_logins(&file.text));
    let tree = manifest::parse(&source, Syntax::Toml, Limits::MAX_NESTING)?;
    manifest::check_format(&tree)?;
    let mut problems = Vec::new();
    let spec: LockSpec = manifest::read(&tree, &mut problems).unwrap_or_default();
    problems.into_iter().next().map_or(Ok(()), Err)?;

    let mut packs: Vec<Located<Pack>> = Vec::new();
    for entry in spec.packs {
        let pack = check(entry)?;
        if packs.iter().any(|earlier| earlier.name == pack.name) {
            let message = format!("there is a pack `{}` already", pack.name);
            return Err(Diagnostic::error("duplicate-key", &pack.origin, message)
                .with_hint("keep one of the two"));
        }
        packs.push(pack);
    }
    Ok(packs)
}

fn check(Located { value: spec, origin }: Located<PackSpec>) -> Result<Located<Pack>, Diagnostic> {
    let required = |value: Option<Located<String>>, key: &str| {
        let message = format!("this pack has no `{key}`");
        value.ok_or_else(|| Diagnostic::error("missing-key", &origin, message).with_hint(MEND))
    };
    let invalid =
        |value: &Located<String>, message: &str| Diagnostic::invalid(&value.origin, message, MEND);
    let name = required(spec.name, "name")?;
    let url = required(spec.url, "url")?;
    let commit = required(spec.commit, "commit")?;
    if !Pack::is_valid_name(&name) {
        return Err(invalid(&name, "a name has lower-case letters, digits, `-`, `_` and `.`"));
    }
    let address = Address::parse(&url).map_err(|failure| invalid(&url, &failure.message))?;
    if address.has_login() {
        return Err(invalid(&url, "this URL holds a login")
            .with_hint("remove it, and give it to a credential helper of git's"));
    }
    if !is_commit(&commit) {
        return Err(invalid(&commit, "this is not the whole id of a commit"));
    }
    if let Some(reference) = &spec.r#ref {
        check_ref(reference).map_err(|failure| invalid(reference, &failure.message))?;
    }
    let pack = Pack {
        name: name.value,
        url: address.url,
        reference: spec.r#ref.map(|reference| reference.value),
        commit: commit.to_lowercase(),
    };
    Ok(Located { value: pack, origin: name.origin })
}

pub fn write(packs: &[Pack]) -> String {
    let entry = |pack| toml::to_string(pack).expect("a pack is a table of text");
    let entries: String = packs.iter().map(|it| format!("\n[[packs]]\n{}", entry(it))).collect();
    format!("{HEADER}format = {}\n{entries}", manifest::FORMAT)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::manifest::testing::seeded;

    const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";

    fn read(text: &str) -> Result<Vec<Pack>, Diagnostic> {
        Ok(parse(&Source::new("packs.lock", text))?.into_iter().map(|it| it.value).collect())
    }

    fn pack(name: &str, url: &str, reference: Option<String>) -> Pack {
        Pack { name: name.into(), url: url.into(), reference, commit: COMMIT.into() }
    }

    #[test]
    fn a_mistake_is_located_and_shows_no_password() {
        let good = write(&[pack("a", "https://host/a", Some("v1".into()))]);
        let twice = format!("{COMMIT}\"\n[[packs]]\nname = 'a'\nurl = '/b'\ncommit = \"{COMMIT}");
        for (old, new, code, line) in [
            ("format = 1", "format = 2", "unknown-format", 2),
            ("[[packs]]", "<<<<<<< HEAD", "syntax", 4),
            ("\"a\"", "\"../a\"", "invalid-value", 5),
            ("https://host/a", "ext::sh -c x", "invalid-value", 6),
            ("https://host/a", "--upload-pack=x", "invalid-value", 6),
            ("https://host/a", "../a", "invalid-value", 6),
            ("//host", "//me:hunter2@host", "invalid-value", 6),
            ("//host/a\"", "//me:hunter2@host/a", "syntax", 6),
            ("v1", "-v", "invalid-value", 7),
            ("ref =", "rev =", "unknown-key", 7),
            (COMMIT, "../..", "invalid-value", 8),
            ("commit =", "# ", "missing-key", 4),
            (COMMIT, &twice, "duplicate-key", 10),
        ] {
            let problem = read(&good.replace(old, new)).unwrap_err();
            assert_eq!((problem.code, problem.origin.line_and_column().0), (code, line), "{new}");
            assert!(!problem.render(false).contains("hunter2"));
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn what_is_written_is_read_back_in_order(
            path in "/[a-z@'\"\\\\é #]{0,12}[a-z]",
            reference in proptest::option::of("[a-z0-9][a-z0-9/@'\"é-]{0,8}"),
        ) {
            let packs = [pack("z", &path, reference), pack("1.0", "git@host:a/b", None)];
            prop_assert_eq!(read(&write(&packs)).unwrap(), packs);
        }
    }
}
