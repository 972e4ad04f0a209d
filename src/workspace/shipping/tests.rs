use std::fs;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::time::{Duration, SystemTime};

use proptest::prelude::*;
use serde_json::{Value, json};

use super::{Blobs, Depot, Parcel, Quota};
use crate::manifest::testing::seeded;
use crate::workspace::fixture::{DESCRIBE, Tree, git};

/// Does what the two sides of a link do, and gives the number of contents that had to be sent.
fn ship(parcel: &Parcel, from: &Path, blobs: &Blobs, to: &Path) -> io::Result<usize> {
    let wanted = parcel.wanted(blobs, Quota::NONE)?;
    for (path, blob) in wanted.iter().filter_map(|index| parcel.file(*index)) {
        let mut incoming = blobs.expect(blob)?;
        incoming.fill(&fs::read(from.join(path))?)?;
        incoming.finish()?;
    }
    parcel.unpack(blobs, to, to).map(|()| wanted.len())
}

fn blobs_in(folder: &Tree) -> Blobs {
    Blobs::at(folder.join("blobs")).unwrap()
}

fn parcel(json: Value) -> Parcel {
    serde_json::from_value(json).unwrap()
}

#[test]
fn a_tree_arrives_as_it_is_and_each_content_travels_once() {
    let from =
        Tree::repository("cp a twin; : > empty; echo x > run; chmod +x run; ln -s src/c link");
    let (store, [first, second]) = (Tree::plain(""), [(); 2].map(|()| Tree::plain("")));
    let send = |to: &Tree| {
        let parcel = Parcel::of_tree(&git(), from.path()).unwrap();
        let count = ship(&parcel, from.path(), &blobs_in(&store), to.path()).unwrap();
        assert_eq!(to.sh(DESCRIBE), from.sh(DESCRIBE));
        count
    };
    assert_eq!(send(&first), 6);
    assert!(!first.join(".git").exists());
    from.sh("echo more >> b");
    assert_eq!(send(&second), 1);
}

#[test]
fn a_link_that_names_its_own_tree_leads_into_the_new_one() {
    let (from, to) = (Tree::plain("echo a > a; ln -s \"$PWD/a\" link"), Tree::plain(""));
    let parcel = Parcel::of_tree(&git(), from.path()).unwrap();
    ship(&parcel, from.path(), &blobs_in(&from), to.path()).unwrap();
    assert_eq!(to.join("link").read_link().unwrap(), to.join("a"));
}

#[test]
fn only_a_path_in_the_tree_and_outside_git_is_taken() {
    let store = Tree::plain("");
    let is_taken = |path: &str| {
        parcel(json!([[path, { "link": "a" }]])).wanted(&blobs_in(&store), Quota::NONE).is_ok()
    };
    for path in ["a", "a/b", ".github/x", "a.git", "..a"] {
        assert!(is_taken(path), "{path}");
    }
    for path in [
        "",
        ".",
        "/a",
        "../a",
        "a/../../b",
        "a/",
        "a/.",
        ".git/config",
        "a/.GIT/hooks/x",
        ".g\u{200c}it/x",
    ] {
        assert!(!is_taken(path), "{path}");
    }
}

#[test]
fn a_content_must_be_what_its_digest_says() {
    let (from, to) = (Tree::plain("echo a > a"), Tree::plain(""));
    let honest = Parcel::of_tree(&git(), from.path()).unwrap();
    from.sh("echo b > a");
    let refused = ship(&honest, from.path(), &blobs_in(&from), to.path()).unwrap_err();
    assert_eq!(refused.kind(), ErrorKind::InvalidData);

    let stray = parcel(json!([["a", { "file": [{ "sha256": "../a", "size": 2 }, 0o644] }]]));
    assert!(stray.wanted(&blobs_in(&from), Quota::NONE).is_err());
}

#[test]
fn a_parcel_may_fill_its_quota_and_no_more() {
    let tree = Tree::plain("echo a > a; echo b > b");
    let (parcel, blobs) = (Parcel::of_tree(&git(), tree.path()).unwrap(), blobs_in(&tree));
    let fits = |files, bytes| parcel.wanted(&blobs, Quota { files, bytes }).is_ok();
    assert_eq!([fits(2, 4), fits(1, 4), fits(2, 3)], [true, false, false]);
}

#[test]
fn what_has_long_been_unused_is_pruned_once_a_day() {
    let folder = Tree::plain("mkdir blobs runs runs/old runs/new; touch blobs/old blobs/new");
    let age = |path| {
        let long_ago = SystemTime::now() - Duration::from_hours(31 * 24);
        fs::File::open(folder.join(path)).unwrap().set_modified(long_ago).unwrap();
    };
    let depot = Depot::at(folder.path().to_owned());
    ["blobs/old", "runs/old"].into_iter().for_each(age);
    depot.prune();
    age("blobs/new");
    depot.prune();
    assert_eq!(folder.sh("ls -d blobs/* runs/*"), "blobs/new\nruns/new\n");
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, ..seeded() })]

    #[test]
    fn no_parcel_changes_anything_outside_its_tree(
        items in prop::collection::vec(("(out|a|b|\\.\\.)(/(kept|a|\\.)?){0,2}", 0..3_usize), 1..5),
    ) {
        let all = Tree::plain("mkdir tree outside; echo x > outside/kept; ln -s ../outside tree/out");
        let (blobs, from) = (blobs_in(&all), all.join("outside"));
        let file = Parcel::of_tree(&git(), &from).unwrap();
        ship(&file, &from, &blobs, &all.join("tree")).unwrap();
        let kinds = [
            json!(file)[0][1].clone(),
            json!({ "link": "../outside" }),
            json!({ "link_in_tree": "../outside" }),
        ];
        let describe = || all.sh("ls -A . outside; ls -i outside/kept; cat outside/kept");
        let before = describe();
        let items = items.iter().map(|(path, kind)| json!([path, kinds[*kind]]));
        let _ = ship(&parcel(items.collect()), &from, &blobs, &all.join("tree"));
        prop_assert_eq!(describe(), before);
    }
}
