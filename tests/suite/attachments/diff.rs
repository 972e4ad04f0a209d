//! The diff that `diff` attaches, and how git is run to make it.

use nix::sys::signal::Signal;

use super::{assert_refused, in_diff, prompt, repository, run};
use crate::support::{Run, agent, assert_contains};

#[test]
fn the_diff_is_what_is_uncommitted_or_all_since_the_merge_base() {
    let sandbox = repository(
        "git branch topic; echo later > on-main; git add .; git commit -qm main
         git checkout -q topic; echo c > committed; git add .; git commit -qm topic
         echo s > staged; git add staged; echo edited > a; echo u > 'un tracked é'; echo i > i.log
         touch -t 200001010000 b",
    );
    let sent = prompt(&sandbox, &["--diff", "Do it."]);
    assert_eq!(in_diff(&sent), ["a", "staged", "un tracked é"]);
    assert!(sent.starts_with("Attached diff of the uncommitted changes"), "{sent}");
    assert_contains(&sent, "@@ -1 +1 @@\n-one\n+edited\n");
    assert!(sent.ends_with("@@ -0,0 +1 @@\n+u\n```\n\nDo it."), "{sent}");

    let sent = prompt(&sandbox, &["--diff=main", "Do it."]);
    assert_eq!(in_diff(&sent), ["a", "committed", "staged", "un tracked é"]);
}

#[test]
fn the_diff_is_the_one_that_git_gives_once_all_is_staged() {
    for script in [
        "rm a; mv b moved; touch empty ./-dash ':(glob)*'; ln -s moved link",
        r"printf '\0\1' > binary; printf 'no newline' > a; chmod +x b; echo x > x; chmod +x x",
        "rm a; mkdir a; echo inner > a/f",
        "mkdir d; echo f > d/f; git add d; git commit -qm d; rm -r d; echo file > d",
        "git rm -q --cached a; echo staged > b; git add b; echo two > b; echo n > n; git add -N n",
        "git checkout -qb x; echo x > a; git commit -qam x; git checkout -q main; echo m > a
         git commit -qam m; ! git merge -q x",
        "git config core.splitIndex true; git update-index --split-index; echo n > n",
        "git config core.ignoreStat true; echo n > n",
        r"git config core.autocrlf true; printf 'one\r\n' > a; printf 'n\r\n' > n",
        "mkdir d; echo f > d/f; git add d; git commit -qm d; git sparse-checkout set --sparse-index e
         echo n > n",
        "rm -r .git; git init -q --object-format=sha256; git add .; git commit -qm a; echo n > n",
        "rm -rf .git; git init -q",
        "rm -rf .git; git init -q; git add a",
        "mv .git ../repository; echo 'gitdir: ../repository' > .git; echo edited > a",
    ] {
        let sandbox = repository(script);
        let sent = prompt(&sandbox, &["--diff", "Do it."]);
        let expected = sandbox.sh("git config core.ignoreStat false; git add -A; git diff --cached");
        assert_contains(sent, &format!(":\n```diff\n{expected}```\n\nDo it."));
    }
}

#[test]
fn making_the_diff_writes_nothing_in_the_repository() {
    for setup in [
        "",
        "git config core.splitIndex true; git update-index --split-index",
        "git sparse-checkout set --sparse-index other",
    ] {
        let sandbox = repository(&format!(
            "echo stashed > a; git stash -q; echo staged > a; git add a\n{setup}
             echo new > new; touch -t 200001010000 b"
        ));
        let files = || sandbox.sh("find . -type f -exec git hash-object {} + -print | sort");
        let before = files();
        assert_eq!(in_diff(&prompt(&sandbox, &["--diff=main", "Do it."])), ["a", "new"]);
        assert_eq!(files(), before);
        sandbox.git(["add", "--intent-to-add", "new"]);
        assert_ne!(files(), before);
    }
}

#[test]
fn the_settings_neither_start_a_program_nor_change_the_diffs_form() {
    let mark = r#"'touch "$HOME/ran"; true'"#;
    let nested = "git init -q sub; (cd sub; echo f > f; git add f; git commit -qm f); git add sub";
    let in_nested = "cd sub; echo '* filter=x' > .gitattributes; touch -t 200001010000 f";
    for script in [
        format!("git config diff.external {mark}"),
        format!("echo 'a diff=x' > .git/info/attributes; git config diff.x.command {mark}"),
        format!("echo 'a diff=x' > .git/info/attributes; git config diff.x.textconv {mark}"),
        format!("git config core.fsmonitor {mark}"),
        format!("h=.git/hooks/post-index-change; echo {mark} > $h; chmod +x $h"),
        format!("{nested}; git commit -qm sub; ({in_nested}; git config filter.x.clean {mark})"),
    ] {
        let sandbox = repository(&format!(
            "{script}; echo edited > a; echo n > n
             git config color.ui always; git config diff.noprefix true; git config diff.submodule diff"
        ));
        // A real run would go on to measure the submodule, with the user's own filter.
        let sent = sandbox.relay(["run", "--dry-run", "--diff", "Do it."]).success().stdout;
        assert_contains(sent, "--- a/a\n+++ b/a\n@@ -1 +1 @@\n-one\n+edited\n");
        assert!(!sandbox.signalled("ran"), "{script}");
        sandbox.sh("git diff; git add a");
        assert!(sandbox.signalled("ran"), "harmless anyway: {script}");
    }
}

#[test]
fn a_filter_that_a_run_wrote_is_not_started_for_the_diff() {
    let sandbox = repository("");
    let plant = r#"echo '* filter=x' > .gitattributes; echo edited > a
        git config filter.x.clean 'touch "$HOME/ran"; cat'; say Done."#;
    agent::set_script(&sandbox, plant);
    run(&sandbox, &["Do it."]).success();

    agent::set_script(&sandbox, "say Done.");
    for flags in [&[][..], &["--dry-run", "--model=lmstudio/m"]] {
        let outcome = run(&sandbox, &[flags, &["--diff", "Do it."]].concat()).success();
        assert_eq!(outcome.stdout.matches("did not run git's").count(), 1, "{outcome:?}");
    }
    assert!(!sandbox.signalled("ran"));
    sandbox.git(["diff"]);
    assert!(sandbox.signalled("ran"));
}

#[test]
fn a_slow_git_is_stopped_by_ctrl_c_and_by_the_time_limit() {
    let sandbox = repository(
        r#"echo '* filter=x' > .gitattributes; git config filter.x.clean 'touch "$HOME/ran"; sleep 300'"#,
    );
    let running = sandbox.relay_command(["run", "--json", "--diff", "Do it."]).start();
    sandbox.await_signal("ran");
    running.signal(Signal::SIGINT);
    assert_eq!(running.wait().json()["error"]["code"], "CANCELLED");
    let timed_out = run(&sandbox, &["--timeout=1s", "--diff", "Do it."]);
    assert_eq!(timed_out.json()["error"]["code"], "TIMEOUT");
    assert_eq!(agent::starts(&sandbox), 0);
    sandbox.wait_until_idle();
}

#[test]
fn a_diff_that_cannot_be_made_is_refused_with_its_cause() {
    let sandbox =
        repository("git branch other $(git commit-tree -m other HEAD^{tree}); mkdir x.log");
    for (flags, said) in [
        (&["--diff"][..], ["no uncommitted changes", "--diff=main"]),
        (&["--diff=main"], ["nothing has changed since `main`", "HEAD~1"]),
        (&["--diff=mian"], ["`mian` in `diff` is no branch", "did you mean `main`?"]),
        (&["--diff="], ["is no branch", "HEAD"]),
        (&["--diff=main...other"], ["is a range", "only its start"]),
        (&["--diff=main\nother"], ["is no branch", "main, other"]),
        (&["--diff=--output=written"], ["`--output=written` in `diff` is no branch", "main"]),
        (&["--diff=other"], ["no history in common", "--unshallow"]),
        (&["--diff", "--workdir=x.log"], ["git does not track", "--file"]),
        (&["--diff", "--workdir=../home"], ["git does not track", "--file"]),
    ] {
        assert_refused(run(&sandbox, &[flags, &["Do it."]].concat()), &said);
    }
    assert_eq!(sandbox.git(["status", "--short"]), "");
    assert_eq!(agent::starts(&sandbox), 0);
}
