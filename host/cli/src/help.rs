//! The top-level help, which lists the commands by who uses them.

use std::fmt::Write;

use clap::Command;

const GROUPS: [(&str, &[&str]); 6] = [
    ("For teams that process mail and uploads", &["run", "eval", "watch"]),
    (
        "For those who run a desk or a service",
        &[
            "serve",
            "mcp",
            "worker",
            "approvals",
            "approve",
            "deny",
            "resume",
            "settle",
            "quotas",
            "prune",
            "erase",
        ],
    ),
    ("For authors of agents", &["new", "build", "test", "keygen", "sign", "push"]),
    ("For security reviewers", &["inspect", "diff", "lock", "check", "verify", "pull"]),
    ("For anyone who asks what happened", &["runs", "show", "audit", "replay"]),
    ("For setting Lazaret up", &["init", "setup", "doctor", "completions"]),
];

/// Clap has no headings for subcommands, so this writes their list into the template.
pub(crate) fn grouped(command: Command) -> Command {
    let (styles, mut list) = (command.get_styles(), String::new());
    let (header, literal) = (styles.get_header(), styles.get_literal());
    for (title, names) in GROUPS {
        _ = write!(list, "\n{header}{title}:{header:#}\n");
        for found in names.iter().filter_map(|name| command.find_subcommand(name)) {
            let (name, about) = (found.get_name(), found.get_about().cloned().unwrap_or_default());
            _ = writeln!(list, "  {literal}{name:11}{literal:#}  {about}");
        }
    }
    let options = format!("{header}Options:{header:#}\n{{options}}{{after-help}}");
    command.help_template(format!("{{about}}\n\n{{usage-heading}} {{usage}}\n{list}\n{options}"))
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn each_visible_command_is_listed_once() {
        let mut command = super::grouped(crate::Cli::command());
        let visible = command.get_subcommands().filter(|it| !it.is_hide_set());
        let mut names = Vec::from_iter(visible.map(|it| it.get_name().to_owned()));
        let help = command.render_help().to_string();
        let rows = help.split("Options:").next().unwrap().lines().filter(|it| it.starts_with("  "));
        let mut listed = Vec::from_iter(rows.map(|row| row.split_whitespace().next().unwrap()));
        names.sort();
        listed.sort_unstable();
        assert_eq!(listed, names);
    }
}
