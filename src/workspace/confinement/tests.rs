use super::*;
use crate::workspace::fixture::Tree;

/// The rules, then the placeholders and the guarded paths, relative to the tree.
fn describe(tree: &Tree, rules: Confinement) -> [String; 3] {
    let (rules, enclosure) = rules.finish();
    let name = |path: &PathBuf| path.strip_prefix(tree.path()).unwrap().display().to_string();
    let rules = rules.iter().map(|it| format!("{:?}:{}", it.access, name(&it.path)));
    let names = |paths: &[PathBuf]| Vec::from_iter(paths.iter().map(name)).join(" ");
    let placeholders = Vec::from_iter(enclosure.placeholders.into_iter().map(|it| it.path));
    [Vec::from_iter(rules).join(" "), names(&placeholders), names(&enclosure.guarded)]
}

#[test]
fn a_path_is_protected_in_the_way_that_fits_what_is_there() {
    let tree = Tree::plain(
        "mkdir -p w/a/b w/real out; touch w/file; cd w; ln -s real link; ln -s loop loop",
    );
    for (path, expected) in [
        ("out/", ["", "", ""]),
        ("w/a/b/", [" Write:w/a Read:w/a/b", "w/a/b", ""]),
        ("w/a/none", [" Write:w/a", "", "w/a/none"]),
        ("w/none/deep/", [" Read:w/none", "w/none", ""]),
        ("w/file", [" Read:w/file", "", "w/file"]),
        ("w/file/below/", [" Read:w/file", "", ""]),
        ("w/link/", [" Read:w/real", "w/real", "w/link"]),
        ("w/loop", ["", "", "w/loop"]),
    ] {
        let mut rules = Confinement::default();
        rules.set(&tree.join("w"), Access::Write);
        rules.protect(&tree.join(path));
        let [rules, placeholders, guarded] = describe(&tree, rules);
        let others = rules.strip_prefix("Write:w").unwrap();
        assert_eq!([others, &placeholders, &guarded], expected, "{path}");
    }
}

#[test]
fn nothing_brings_what_is_hidden_back_into_sight() {
    let tree = Tree::plain(
        "mkdir -p home/secret tmp w; ln -s ../home tmp/alias; ln -s ../home/secret w/link",
    );
    let mut rules = Confinement::default();
    rules.set(&tree.join("tmp"), Access::Private);
    rules.set(&tree.join("w"), Access::Write);
    assert_eq!(rules.grant(&tree.join("w/link"), Access::Write, &[]), Some(tree.join("w/link")));
    rules.uncover(&tree.join("tmp/alias"));
    rules.hide(&tree.join("home/secret"));
    rules.protect(&tree.join("w/link/"));
    assert_eq!(describe(&tree, rules)[0], "Hidden:home/secret Private:tmp Write:w");
}

#[test]
fn gits_settings_are_followed_through_quotes_comments_and_circles() {
    let tree = Tree::plain(
        r#"printf '[include] path = second # why\n' > first
           printf '[core]\n\thooksPath = "my hooks"\n[include]\npath = first\n' > second"#,
    );
    let named = named_in_git_settings(vec![tree.join("first")], tree.path(), None);
    let expected = ["first", "second", "my hooks"].map(|name| tree.join(name));
    assert_eq!(BTreeSet::from_iter(named), expected.into());
}
