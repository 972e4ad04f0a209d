//! The costly cases of `finding_runs` in `tests/suite`.

use crate::support::assert_contains;
use crate::support::fixtures::finding_runs::{relay_in, run_in, two_projects};

#[test]
fn last_warns_before_it_writes_in_another_project() {
    for (folder, args, warns) in [
        ("north", &["run", "--resume=last", "say again"][..], true),
        ("north", &["runs", "apply", "last"], true),
        ("north", &["runs", "discard", "last"], true),
        ("north", &["runs", "diff", "last"], false),
        ("north", &["run", "--resume=last", "--tools=read", "say again"], false),
        ("north", &["runs", "show", "last"], false),
        ("south/src", &["run", "--resume=last", "say again"], false),
        ("south/src", &["runs", "apply", "last"], false),
    ] {
        let sandbox = two_projects();
        run_in(&sandbox, "south", "write made; say done", &["--isolation=patch"]);
        let stderr = relay_in(&sandbox, folder, args).success().stderr;
        let warning = format!("another project: {}", sandbox.path("south").display());
        assert_eq!(stderr.contains(&warning), warns, "{args:?} in {folder}: {stderr}");
    }
}

#[test]
fn the_list_is_narrowed_by_project_status_and_age() {
    let sandbox = two_projects();
    run_in(&sandbox, "north/src", "say old", &[]);
    let database = rusqlite::Connection::open(sandbox.state_dir().join("relay.db")).unwrap();
    database.execute("UPDATE runs SET started_ms = started_ms - 3 * 86400000", []).unwrap();
    run_in(&sandbox, "north", "fail no", &[]);
    run_in(&sandbox, "south", "say new", &[]);
    run_in(&sandbox, "south", "hang", &["--detach"]);

    for (flags, expected) in [
        ("", "hang, say new, fail no, say old"),
        ("--here", "fail no, say old"),
        ("--here -n 1", "fail no"),
        ("--status running", "hang"),
        ("--status error,SUCCESS", "say new, fail no, say old"),
        ("--status error --status running", "hang, fail no"),
        ("--since 2d", "hang, say new, fail no"),
        ("--since 2001-02-03", "hang, say new, fail no, say old"),
        ("--since 99999years", "hang, say new, fail no, say old"),
        ("--since 2999-01-01T00:00:00Z", ""),
        ("--here --status success --since 4d", "say old"),
        ("--here --status success --since 2d", ""),
    ] {
        let args: Vec<_> =
            ["runs", "list", "--json"].into_iter().chain(flags.split_whitespace()).collect();
        let listed = relay_in(&sandbox, "north/src", &args).success().json();
        let tasks = listed["runs"]
            .as_array()
            .unwrap()
            .iter()
            .map(|run| run["task_excerpt"].as_str().unwrap());
        assert_eq!(tasks.collect::<Vec<_>>().join(", "), expected, "{flags}");
    }

    let table = sandbox.relay(["runs", "list"]).success().stdout;
    let start = table.find("PROJECT").unwrap();
    let projects: Vec<_> =
        table.lines().skip(1).take(4).map(|row| &row[start..start + 5]).collect();
    assert_eq!(projects, ["south", "south", "north", "north"]);
    assert_contains(relay_in(&sandbox, "empty", &["runs", "list", "--here"]).stderr, "no run fits");
}
