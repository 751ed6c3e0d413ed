//! The content of an `inspect` report, as blocks that `text.rs` and `page.rs` render.

use lazaret::review::{Holder, InspectedPlan, Limit, Right, Signed, Survey, TextRoute};
use lazaret::{Class, Count, Field, Imported, Inspection};
use lazaret_core::manifest::Content;
use lazaret_core::text::excerpt;

use super::surroundings;
use super::ways::{carried, guard, is_unguarded, ways};
use crate::output::{numbered, rights, visible};

pub(super) struct Sheet {
    pub(super) title: String,
    pub(super) blocks: Vec<Block>,
}

pub(super) enum Block {
    /// Starts the section for one agent of a config.
    Agent(String),
    Heading(&'static str),
    Facts(Vec<(&'static str, String)>),
    Note(Flagged<String>),
    Table(&'static [&'static str], Vec<Flagged<Vec<String>>>),
    /// A table whose cells are too long for columns in a terminal.
    WideTable(&'static [&'static str], Vec<Flagged<Vec<String>>>),
    Tree(Branch),
    /// The ways as a picture, which only a page can show.
    Picture(Vec<TextRoute>),
    /// Lines of code.
    Source(Vec<String>),
}

/// A value, and whether to highlight it for the reviewer.
pub(super) struct Flagged<T>(pub(super) T, pub(super) bool);

pub(super) struct Branch {
    pub(super) name: String,
    pub(super) scope: String,
    pub(super) remarks: Vec<Flagged<String>>,
    pub(super) below: Vec<Branch>,
}

pub(super) fn note(text: impl Into<String>) -> Block {
    Block::Note(Flagged(text.into(), false))
}

impl Sheet {
    pub(super) fn of_agent(agent: &Inspection) -> Self {
        let mut blocks = about(agent);
        if !agent.tree.children.is_empty() {
            blocks.extend([
                Block::Heading("Delegation"),
                Block::Tree(branch(&agent.tree, &[], &agent.ways)),
            ]);
        }
        blocks.extend(ways(&agent.ways));
        Self { title: title(agent), blocks }
    }

    pub(super) fn of_config(title: &str, survey: &Survey) -> Self {
        let mut blocks = vec![Block::Heading("Delegation")];
        let roots = survey.agents.iter().filter(|it| survey.roots.contains(&it.agent));
        blocks.extend(roots.map(|root| Block::Tree(branch(&root.tree, &[], &root.ways))));
        blocks.extend(survey.agents.is_empty().then(|| note("It defines no agent.")));
        blocks.extend(ways(&survey.ways));
        blocks.extend(surroundings::blocks(survey));
        for agent in &survey.agents {
            blocks.push(Block::Agent(self::title(agent)));
            blocks.extend(about(agent));
        }
        Self { title: title.to_owned(), blocks }
    }

    /// They go last, or before the sections of a config's agents.
    pub(super) fn add_policies(&mut self, in_force: String, breaches: &[String]) {
        let place = self
            .blocks
            .iter()
            .position(|it| matches!(it, Block::Agent(_)))
            .unwrap_or(self.blocks.len());
        let breaches = breaches.iter().map(|breach| Block::Note(Flagged(breach.clone(), true)));
        let heading = [Block::Heading("Policies"), Block::Facts(vec![("policy", in_force)])];
        self.blocks.splice(place..place, heading.into_iter().chain(breaches));
    }
}

fn title(agent: &Inspection) -> String {
    let version = agent.version.as_ref().map(|version| format!(" {version}"));
    format!("{}{}", agent.agent, version.unwrap_or_default())
}

fn about(agent: &Inspection) -> Vec<Block> {
    let takes = match agent.content {
        Content::Text => "the text of documents",
        Content::Bytes => "documents as they are, byte for byte",
        Content::Sealed => "only handles to documents",
    };
    let digest = agent.sha256.clone().map(|digest| ("sha256", digest));
    let facts = digest.into_iter().chain([("signer", signer(agent)), ("takes", takes.to_owned())]);
    let mut blocks = vec![Block::Facts(facts.collect())];
    if agent.sha256.is_some() && agent.version.is_none() && !agent.is_builtin {
        blocks.push(note("It has no manifest, so it may import whatever the scope holds."));
    }
    let refusal =
        agent.refusal.as_ref().map(|why| format!("As things stand, it would not start: {why}"));
    blocks.extend(refusal.map(|text| Block::Note(Flagged(text, true))));

    blocks.extend(agent.plan.iter().flat_map(plan));
    blocks.push(Block::Heading("Imports"));
    blocks.push(match agent.imports.as_slice() {
        [] => note("It imports nothing."),
        all => Block::WideTable(
            &["Import", "Needs", "Allows it to", "Functions"],
            all.iter().map(import).collect(),
        ),
    });
    if agent.has_fixed_randomness && !agent.is_builtin {
        blocks.push(note("It can read raw WASI randomness, which is the same fixed stream in every run, and no secret."));
    }
    if !agent.capabilities.is_empty() {
        let heading = &["Capability", "Manifest", "Binary", "Config", "Allows it to"];
        blocks.extend([
            Block::Heading("Capabilities"),
            Block::Table(heading, agent.capabilities.iter().map(right).collect()),
        ]);
    }
    blocks.extend([Block::Heading("Limits"), limits(&agent.limits)]);
    blocks.extend(agent.revealed_bits.map(|bits| {
        note(format!(
            "It is tainted once it has learned more than {} bits of untrusted text.",
            Count(bits)
        ))
    }));
    blocks.extend(output(agent));
    blocks
}

fn plan(plan: &InspectedPlan) -> Vec<Block> {
    let InspectedPlan { file: Some(file), sha256: Some(sha256), source: Some(source), .. } = plan
    else {
        let text =
            "Its model writes a plan for each run, which can use anything that is granted below.";
        return vec![Block::Heading("Plan"), note(text)];
    };
    let names = |all: &[String]| if all.is_empty() { "none".to_owned() } else { all.join(", ") };
    let facts = vec![
        ("file", file.clone()),
        ("sha256", sha256.clone()),
        ("names tools", names(&plan.tools)),
        ("names agents", names(&plan.agents)),
    ];
    vec![Block::Heading("Plan"), Block::Facts(facts), Block::Source(numbered(source))]
}

fn signer(agent: &Inspection) -> String {
    match &agent.signature {
        None if agent.is_builtin => "none is needed: its code comes with Lazaret".to_owned(),
        None => "none".to_owned(),
        Some(Signed { key_id: None, .. }) => "none: its signature is damaged".to_owned(),
        Some(Signed { key_id: Some(id), signer: Some(signer) }) => {
            format!("{signer}, verified with the key {id}")
        }
        Some(Signed { key_id: Some(id), signer: None }) => {
            format!("not verified; it claims the key {id}")
        }
    }
}

fn import(import: &Imported) -> Flagged<Vec<String>> {
    let functions: Vec<_> = import.functions.iter().map(|name| excerpt(name)).collect();
    let cells = vec![
        excerpt(&import.name),
        import.capability.as_deref().unwrap_or("nothing can grant it").to_owned(),
        import.allows.clone().unwrap_or_default(),
        functions.join(", "),
    ];
    Flagged(cells, import.capability.is_none())
}

fn right(right: &Right) -> Flagged<Vec<String>> {
    let asked = match (&right.slot, right.is_asked) {
        (Some(slot), _) => &format!("asks for {slot}"),
        (_, Some(true)) => "asks",
        (_, Some(false)) => "does not ask",
        (_, None) => "-",
    };
    let imported = if right.is_imported { "imports" } else { "does not import" };
    let granted = if right.is_granted { "grants" } else { "does not grant" };
    let cells = [&right.capability, asked, imported, granted, &right.allows].map(str::to_owned);
    Flagged(cells.into(), right.is_imported && !right.is_granted)
}

fn limits(all: &[Limit]) -> Block {
    let listed = |value: fn(&Limit) -> &Option<String>| {
        let each = all
            .iter()
            .filter_map(|limit| Some(format!("{} {}", limit.name, value(limit).as_ref()?)));
        Some(Vec::from_iter(each).join("; ")).filter(|all| !all.is_empty())
    };
    let both = [
        ("its own", listed(|limit| &limit.asked)),
        ("in effect", listed(|limit| &limit.effective)),
    ];
    Block::Facts(both.into_iter().filter_map(|(label, all)| Some((label, all?))).collect())
}

fn output(agent: &Inspection) -> Vec<Block> {
    let row = |field: &Field| {
        let cells = vec![
            if field.pointer.is_empty() {
                "(the whole)".to_owned()
            } else {
                visible(&excerpt(&field.pointer))
            },
            if field.class == Class::Closed { "closed" } else { "text" }.to_owned(),
            field.bits.map_or_else(|| "any".to_owned(), |bits| format!("{bits:.1}")),
            field.remedy.clone().unwrap_or_default(),
        ];
        Flagged(cells, false)
    };
    let mut blocks = vec![
        Block::Heading("Output"),
        Block::Table(
            &["Output field", "Class", "Bits", "To close it"],
            agent.fields.iter().map(row).collect(),
        ),
        note(format!(
            "With its text sealed, one output tells a parent at most {:.1} bits.",
            agent.closed_bits
        )),
    ];
    if let Some(words) = agent.manifest_words.as_ref().filter(|_| !agent.is_builtin) {
        let keys = [
            ("description", "description"),
            ("input", "input_schema"),
            ("output", "output_schema"),
            ("failures", "failure_codes"),
        ];
        blocks.push(Block::Heading("Its author's words"));
        blocks.push(note(match agent.is_unpinned {
            true => "Until you pin its `sha256`, only your own schema closes a field, and a parent is shown none of these.",
            false => "It is pinned, so a parent's model may be shown these.",
        }));
        blocks.push(Block::Facts(
            keys.map(|(label, key)| (label, visible(&words[key].to_string()))).into(),
        ));
    }
    blocks
}

fn branch(holder: &Holder, above: &[String], ways: &[TextRoute]) -> Branch {
    let path = [above, std::slice::from_ref(&holder.agent)].concat();
    let scope = rights(&holder.scope, holder.accounts.iter().flatten(), &holder.classifications);
    let own = ways
        .iter()
        .filter(|way| way.path == path && holder.scope.contains(way.capability.as_str()));
    let mut remarks = Vec::from_iter(
        holder.refusal.as_ref().map(|why| Flagged(format!("would not start: {why}"), true)),
    );
    remarks.extend(
        holder.tainted_by.as_ref().map(|cause| Flagged(format!("tainted by {cause}"), false)),
    );
    remarks.extend(
        holder.too_deep.iter().map(|child| {
            Flagged(format!("cannot start `{child}`, since `depth` is used up"), true)
        }),
    );
    remarks.extend(own.map(|way| {
        Flagged(format!("{} → {}: {}", carried(way), way.capability, guard(way)), is_unguarded(way))
    }));
    remarks.extend(
        holder.is_repeated.then(|| Flagged("its children are drawn above".to_owned(), false)),
    );
    Branch {
        name: holder.agent.clone(),
        scope: scope.unwrap_or_else(|| "nothing".to_owned()),
        remarks,
        below: holder.children.iter().map(|child| branch(child, &path, ways)).collect(),
    }
}
