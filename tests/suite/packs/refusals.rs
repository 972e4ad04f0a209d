//! Packs that must not be installed. Each is a change to one that is.

use crate::support::fixtures::packs::refusals::{AS_ROLES, refuses};

fn folder_named(name: &str) -> String {
    let entry = format!(r"printf '040000 tree %s\t{name}\n' $(git rev-parse HEAD:roles)");
    format!("tree=$({entry} | git mktree)\n{AS_ROLES}")
}

#[test]
fn a_link_a_submodule_or_a_name_that_leaves_the_pack_is_refused() {
    refuses(&[
        ("ln -s ~/.gitconfig roles/secret.md", "roles/secret.md is a link"),
        ("mkdir -p skills/a; ln -s ../../.. skills/a/up", "skills/a/up is a link"),
        ("ln -s ../home skills", "skills is a link"),
        ("git clone -q . roles/inner", "roles/inner is a submodule"),
        (&folder_named(".."), r#"the path "roles/.." leaves the pack"#),
        (&folder_named(".GIT"), "leaves the pack"),
        (&folder_named(r"a\033b"), "is not plain text"),
    ]);
}
