//! The costly cases of `git_programs` in `tests/suite`.

use nix::sys::signal::Signal;

use crate::support::fixtures::git_programs::{
    SUBMODULE, assert_only_the_users_git_runs_it, repository, run, task,
};
use crate::support::{Run, wait_until};

#[test]
fn not_in_place_nor_in_the_next_run() {
    for (before, script, folder) in [
        ("", "plant", "."),
        ("", "nest n; plant", "n"),
        ("", "nest n; nest m; plant", "n/m"),
        ("", "(nest n); git add n; cd n; plant", "."),
        ("", "(nest n); git add n; git commit -qm n; cd n; plant", "."),
        (SUBMODULE, "cd sub; plant", "."),
        ("", "plant --global", "."),
        ("", "git config extensions.worktreeConfig true; plant --worktree", "."),
        ("git config include.path ../shared", "plant --file shared", "."),
        ("", "mv .git elsewhere; echo 'gitdir: elsewhere' > .git; plant", "."),
        ("", r#"arm a=b.c; git config filter.a=b.c.clean "$mark""#, "."),
        ("", r#"arm; git config filter.x.process 'touch "$HOME/ran"'"#, "."),
        ("git config filter.x.clean cat", "plant; git config filter.x.required true", "."),
        ("echo cat > s; git config filter.x.clean 'sh s'", r#"arm; echo "$mark" > s"#, "."),
        ("", r#"git config core.fsmonitor 'touch "$HOME/ran"'"#, "."),
    ] {
        let sandbox = repository(before);
        run(&sandbox, &[], script);
        // Writing the settings again does not make what is in them the user's.
        sandbox.git(["config", "user.name", "Somebody"]);
        run(&sandbox, &[], "");
        run(&sandbox, &["--isolation", "worktree"], "");
        assert_only_the_users_git_runs_it(&sandbox, folder, script);
    }
}

#[test]
fn not_after_a_crash() {
    for isolation in ["none", "patch"] {
        let sandbox = repository("");
        let script = task("(plant); nest n; plant; signal planted; await never");
        let args = ["run", "-p", "agent", "--isolation", isolation, &script];
        let running = sandbox.relay_command(args).start();
        wait_until("the filter is planted", || sandbox.signalled("planted"));
        running.signal(Signal::SIGKILL);
        running.wait();
        wait_until("the agent is gone", || sandbox.processes().is_empty());

        run(&sandbox, &[], "");
        assert_eq!(sandbox.leftover_copies(), 0);
        assert!(!sandbox.signalled("ran"), "{isolation}");
        if isolation == "none" {
            assert_only_the_users_git_runs_it(&sandbox, "n", "crash");
        }
    }
}
