//! Quotas that workers share.

use serde_json::json;

use super::Cluster;
use crate::shop::Shop;
use crate::support::{MAIL, ran, says};

const QUOTAS: &str = "quotas = [{ per = 'args.note', calls = 1 }, { sum = 'args.amount', maximum = 50, every = 'month' }]";

impl Cluster {
    fn pay(&self, order: &str, amount: u32, flags: &str) -> crate::support::Ran {
        let script = json!({"turns": [[["pay", {"note": order, "amount": amount}]]], "say": true});
        self.desk.write("script.json", script.to_string());
        self.run(&format!("desk --input @script.json {flags}"))
    }

    fn used(&self, flags: &str) -> Vec<f64> {
        let lines = ran(&mut self.command(&format!("quotas --json {flags}")), b"").lines();
        let mut used = Vec::from_iter(lines.iter().map(|line| line["used"].as_f64().unwrap()));
        used.sort_by(f64::total_cmp);
        used
    }
}

#[test]
fn workers_with_journals_of_their_own_share_each_count() {
    let shop = Shop::open();
    let mut cluster = Cluster::of(&shop, QUOTAS);
    let start = |cluster: &Cluster, home: &str| {
        let (mut command, desk) = (cluster.command("worker --jobs 4"), &cluster.desk);
        desk.write(
            &format!("{home}/cache.key"),
            std::fs::read(desk.path("home/cache.key")).unwrap(),
        );
        std::fs::set_permissions(
            desk.path(home).join("cache.key"),
            desk.path("home/cache.key").metadata().unwrap().permissions(),
        )
        .unwrap();
        std::os::unix::fs::symlink(desk.path("home/cache"), desk.path(home).join("cache")).unwrap();
        let mut worker =
            crate::support::service::Running::start(command.env("LAZARET_HOME", desk.path(home)));
        worker.logged("ready");
        worker
    };
    let workers = ["one", "two"].map(|home| start(&cluster, home));
    (0..50).for_each(|copy| cluster.desk.write(&format!("in/{copy}.eml"), MAIL));
    cluster.pay("A1", 20, "in").exited(0, &[]);
    assert_eq!(shop.payments().len(), 1);
    assert!(workers.iter().all(|worker| worker.log().contains("answered")));

    drop(workers);
    cluster.server.take();
    cluster.start_server();
    let _worker = start(&cluster, "three");
    says(&cluster.pay("a1", 1, "a.eml").stdout, "would go over its quota 1");
    says(&cluster.pay("A2", 31, "a.eml").stdout, "would go over its quota 2");
    cluster.pay("A2", 30, "a.eml").exited(0, &[]);
    assert_eq!(
        (shop.payments().len(), cluster.used(""), cluster.used("--key A1")),
        (2, vec![2.0, 50.0], vec![1.0])
    );

    ran(&mut cluster.command("quotas reset pay --key A1"), b"").exited(0, &["Reset 1 count"]);
    assert_eq!(cluster.used(""), [1.0, 50.0]);
    ran(&mut cluster.command("quotas reset pay"), b"").exited(0, &[]);
    cluster.pay("A2", 30, "a.eml").exited(0, &[]);
    assert_eq!(shop.payments().len(), 3);
    cluster.desk.lazaret("audit export").exited(0, &[r#""shared":true"#]);
}

#[test]
fn a_run_that_waited_on_a_worker_goes_on_only_against_the_shared_counts() {
    let shop = Shop::open();
    let cluster = Cluster::of(&shop, &format!("approval = 'always'\n{QUOTAS}"));
    let _worker = cluster.worker("");
    let runs = [0; 2].map(|_| {
        cluster.pay("A1", 20, "a.eml --record").line()["run"].as_str().unwrap().to_owned()
    });
    ran(cluster.desk.command(&format!("approve {}", runs[0])).env("SHOP_KEY", "key"), b"")
        .refused(&["--nats URL"]);
    for run in runs {
        ran(&mut cluster.command(&format!("approve {run}")), b"").exited(0, &[]);
    }
    assert_eq!((shop.payments().len(), cluster.used("")), (1, vec![1.0, 20.0]));
}
