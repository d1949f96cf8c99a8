//! `install --laravel` .

use super::Shop;
use crate::install::CRONTAB;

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
