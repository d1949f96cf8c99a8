//! `install --laravel` and `import laravel DIR`.

use serde_json::json;

use super::Shop;
use crate::install::CRONTAB;
use crate::world::{assert_includes, column, minute};

#[test]
#[ignore = "needs php-laravel-framework"]
fn install_refuses_while_a_line_would_run_the_same_tasks() {
    let shop = Shop::new("$schedule->call(fn () => trace('ran'));");
    shop.write_program("bin/crontab", CRONTAB);
    shop.shell("cp -r shop other && ln -s shop 'my link'").ok();
    let (install, root) = (["install", "--laravel", "shop"], shop.root().display());
    for line in [
        &format!("cd {root}/shop && php artisan schedule:run >> /dev/null 2>&1"),
        &format!("KEY=hunter2 /usr/bin/php8.3 {root}/shop/artisan schedule:run"),
        &format!("cd '{root}/my link/'; ./artisan --quiet schedule:run"),
        "(cd ~/shop&&php artisan schedule:work)",
        "php $HOME/shop/artisan schedule:run",
    ] {
        let table = format!("MAILTO=ops\n* * * * * {line}\n");
        shop.write("table", &table);
        let refusal = shop.sched(&install).exits(1).hides("hunter2").complains("line 2 of your crontab");
        refusal.complains("each would run twice").complains("crontab -e");
        assert_eq!(shop.read("table"), table);
    }
    shop.sched(&["install"]).exits(1).complains("twice");
    shop.sched(&[&install[..], &["--print"]].concat()).ok().complains("twice");

    shop.write("table", "* * * * * cd $SITE && php artisan schedule:run\n");
    shop.sched(&install).ok().complains("may run the same tasks");
    shop.write(
        "table",
        "# * * * * * php shop/artisan schedule:run\n* * * * * cd other && php artisan schedule:run\n",
    );
    shop.sched(&install).ok().hides("twice").says(&format!("run --laravel {root}/shop "));
    shop.shell(&format!("cd /; {}", shop.lines("table")[2].trim_start_matches(['*', ' ']))).silent();
    assert_eq!(shop.trace(), ["ran"]);
    shop.sched(&["uninstall", "--laravel", "shop"]).ok().says("Removed");
}

#[test]
#[ignore = "needs php-laravel-framework"]
fn an_import_has_the_same_tasks_and_needs_the_bridge_only_for_those_with_php() {
    let php_tasks = "$schedule->call(fn () => trace('closure'))->name('closure')->withoutOverlapping();
        $schedule->job(new App\\Jobs\\Report('north'));
        $schedule->command('reports:send')->when(fn () => false);";
    let shop = Shop::new(&format!(
        r#"$schedule->command('say', ["it's: #1"])->withoutOverlapping(90)->timezone('Asia/Tokyo')->appendOutputTo(storage_path('said'));
        $schedule->exec('touch storage/detached')->runInBackground()->evenInMaintenanceMode()->environments('production');
        {php_tasks}"#
    ));
    let (live, yaml) = (shop.json(&["list"]), shop.sched(&["import", "laravel", "shop"]).ok().out);
    assert_eq!(yaml.matches("laravel_task:").count(), 3, "{yaml}");
    shop.schedule(&format!("app: shop\n{yaml}"));
    let imported = shop.json(&["list"]);
    for key in ["name", "expression", "timezone", "mutex"] {
        assert_eq!(column(&imported, key), column(&live, key));
    }

    shop.define(php_tasks);
    shop.sched(&["run", "--wait", "--at", &minute(0)]).silent();
    assert_eq!(shop.trace(), ["said it's: #1", "closure", "report for north"]);
    assert!(shop.has("shop/storage/detached") && shop.read("shop/storage/said") == "it's: #1\n");
    shop.write("shop/storage/framework/down", "{}");
    shop.sched(&["run", "--wait", "--at", &minute(1)]).silent();
    assert_eq!(shop.trace().len(), 3);
    assert_includes(
        &shop.json(&["history", "touch"])[0],
        &json!({"outcome": "succeeded", "slot": minute(1)}),
    );

    shop.write("shop/.env", "APP_ENV=local");
    shop.define("$schedule->command('say a')->environments('local');");
    shop.sched(&["import", "laravel", "shop"]).ok().complains("give sched the same name with --env");
    shop.sched(&["import", "laravel", "bin"]).exits(2).complains("it has no `artisan`");
}

#[test]
#[ignore = "needs php-laravel-framework"]
fn the_manuals_schedule_file_works_inside_the_application() {
    let shop = Shop::new("$schedule->command('reports:send');");
    let manual = include_str!("../../../docs/guides/from-laravel.md");
    shop.write(
        "shop/schedules/main.yaml",
        manual.split("```yaml\n").nth(1).unwrap().split("```").next().unwrap(),
    );
    shop.write("shop/.env", "SLACK_URL=http://127.0.0.1:1/never-called");
    shop.shell("cd shop && $SCHED check && $SCHED run").ok().says("1 valid event; all is well");
    assert_eq!(shop.trace(), ["reports to "]);
}

#[test]
#[ignore = "needs php-laravel-framework"]
fn two_schedules_of_one_application_are_not_both_installed() {
    let shop = Shop::new("$schedule->command('reports:send');");
    shop.write_program("bin/crontab", CRONTAB);
    let (by_flag, root) = (["install", "--laravel", "shop"], shop.root().display());
    let removal = format!("sched uninstall --laravel {root}/shop");
    shop.write("table", "MAILTO=\"\"\n");
    shop.sched(&by_flag).ok().complains("make a schedule file with `laravel: ");
    shop.sched(&by_flag).ok().hides("twice");
    let table = shop.read("table");
    for install in [&["install"][..], &["install", "--systemd", "--unit-dir", "units"]] {
        shop.sched(install)
            .exits(1)
            .complains("line 2 of your crontab")
            .complains("twice")
            .complains(&removal);
    }
    assert!(shop.read("table") == table && !shop.has("units"));

    shop.shell("$SCHED install --print >> table").ok().complains("twice");
    shop.sched(&["doctor"]).exits(1).says("line 2 of your crontab also runs the tasks").says(&removal);
    shop.sched(&["doctor", "--laravel", "shop"]).exits(1).says("line 3 of your crontab also runs the tasks");
    shop.sched(&["uninstall", "--laravel", "shop"]).ok();
    shop.sched(&["doctor"]).hides("also runs");
    shop.sched(&by_flag).exits(1).complains("sched uninstall --schedule ");
    shop.shell("cp -r shop other && $SCHED install --laravel other").ok().hides("also runs");

    // One app in one state has one set of claims.
    let app = column(&shop.json(&["list", "--laravel", "shop"]), "app").remove(0);
    shop.schedule(&format!("app: {app}\nlaravel: shop"));
    shop.sched(&[&by_flag[..], &["--state-dir", "another"]].concat()).exits(1).complains("twice");
    shop.sched(&by_flag).ok().complains("the settings of either").hides("twice");

    shop.write("table", "");
    for tenant in ["north", "south"] {
        let file = format!("app: {tenant}\nlaravel: shop\ndefaults: {{env: {{TENANT: {tenant}}}}}");
        shop.write(&format!("{tenant}.yaml"), file);
        shop.sched(&["install", "-s", &format!("{tenant}.yaml")]).ok().hides("also runs");
    }
}
