//! `docs/security.md` names a test for each promise.

use crate::support::repository;

#[test]
fn each_promise_has_a_test_that_exists() {
    let page = std::fs::read_to_string(repository().join("docs/security.md")).unwrap();
    let section = page.split("\n## ").find(|section| section.starts_with("Promises")).unwrap();
    let rows: Vec<_> = section.lines().filter(|line| line.starts_with('|')).skip(2).collect();
    assert!(!rows.is_empty());
    for row in rows {
        let links: Vec<_> =
            row.split("[`").skip(1).filter_map(|link| link.split_once("`](../")).collect();
        assert!(!links.is_empty(), "no test holds: {row}");
        for (test, rest) in links {
            let file = rest.split(')').next().unwrap();
            let source = std::fs::read_to_string(repository().join(file)).unwrap();
            let (before, _) = source
                .split_once(&format!("fn {test}("))
                .unwrap_or_else(|| panic!("{file} has no `{test}`"));
            let attributes = before.rsplit("\n\n").next().unwrap();
            assert!(
                ["test]", "::test("].iter().any(|it| attributes.contains(it)),
                "`{test}` is not a test"
            );
            assert!(
                !attributes.contains("#[ignore") || file.contains("containment"),
                "`{test}` is ignored"
            );
        }
    }
}
