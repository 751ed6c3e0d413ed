//! A crate's public API, read from its source: one line for each thing that a program can rely on.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use quote::ToTokens;
use syn::{Attribute, Fields, FnArg, ImplItem, Item, Signature, Type, UseTree, Visibility};

use crate::support::repository;

/// Types that are not exported, and have the name of one that is.
const NAMESAKES: [(&str, &str); 5] = [
    ("core/src/family.rs", "Bound"),
    ("core/src/ledger.rs", "Call"),
    ("core/src/quota.rs", "Quota"),
    ("core/src/rule.rs", "Rule"),
    ("runtime/src/review/check.rs", "Rule"),
];

/// The first folder is the crate's. The others have what it exports from other crates.
pub fn of(folders: &[&str]) -> BTreeSet<String> {
    let sources =
        Vec::from_iter(folders.iter().map(|folder| repository().join(folder).join("src")));
    let (mut lines, mut exported) = (BTreeSet::new(), BTreeSet::new());
    exports(&sources[0].join("lib.rs"), "", &mut exported);
    lines.extend(exported.iter().map(|path| format!("use {path}")));
    let names = BTreeSet::from_iter(exported.iter().filter_map(|path| path.rsplit("::").next()));

    let mut pending = sources;
    while let Some(path) = pending.pop() {
        if path.is_dir() {
            pending.extend(path.read_dir().unwrap().map(|entry| entry.unwrap().path()));
        } else if path.extension().is_some_and(|it| it == "rs") {
            let items = items_in(&path);
            let namesakes =
                NAMESAKES.iter().filter(|(file, _)| path.ends_with(file)).map(|it| it.1.to_owned());
            let private = items.iter().filter_map(declared).filter(|it| !it.1).map(|it| it.0);
            let inner = Vec::from_iter(private.chain(namesakes));
            let described = items.iter().filter_map(describe);
            let described =
                described.filter(|(name, _)| names.contains(&**name) && !inner.contains(name));
            let is_inner =
                |line: &String| inner.iter().any(|name| line.ends_with(&format!("From<{name}>")));
            lines.extend(described.flat_map(|it| it.1).filter(|line| !is_inner(line)));
        }
    }
    lines
}

fn items_in(file: &Path) -> Vec<Item> {
    syn::parse_file(&std::fs::read_to_string(file).unwrap()).unwrap().items
}

fn text(code: &impl ToTokens) -> String {
    let tighter = [
        (" :: ", "::"),
        (" < ", "<"),
        (" >", ">"),
        (" ,", ","),
        ("& ", "&"),
        (" :", ":"),
        (",)", ")"),
        (" (", "("),
        ("->(", "-> ("),
    ];
    let spaced = code.to_token_stream().to_string();
    tighter.into_iter().fold(spaced, |text, (old, new)| text.replace(old, new))
}

fn has(attributes: &[Attribute], words: &str) -> bool {
    attributes.iter().any(|attribute| text(&attribute.meta) == words)
}

fn is_public(visibility: &Visibility, attributes: &[Attribute]) -> bool {
    matches!(visibility, Visibility::Public(_)) && !has(attributes, "doc(hidden)")
}

/// An item's name, and whether it is public.
fn declared(item: &Item) -> Option<(String, bool)> {
    let (name, visibility, attributes) = match item {
        Item::Struct(it) => (&it.ident, &it.vis, &it.attrs),
        Item::Enum(it) => (&it.ident, &it.vis, &it.attrs),
        Item::Fn(it) => (&it.sig.ident, &it.vis, &it.attrs),
        Item::Trait(it) => (&it.ident, &it.vis, &it.attrs),
        Item::Type(it) => (&it.ident, &it.vis, &it.attrs),
        Item::Const(it) => (&it.ident, &it.vis, &it.attrs),
        _ => return None,
    };
    Some((name.to_string(), is_public(visibility, attributes)))
}

fn exports(file: &Path, prefix: &str, found: &mut BTreeSet<String>) {
    for item in items_in(file) {
        let mut names = Vec::from_iter(declared(&item).filter(|it| it.1).map(|it| it.0));
        match &item {
            Item::Use(it) if is_public(&it.vis, &it.attrs) => leaves(&it.tree, &mut names),
            Item::Mod(it) if is_public(&it.vis, &it.attrs) => {
                let places = [format!("{}.rs", it.ident), format!("{}/mod.rs", it.ident)];
                let file: PathBuf = places
                    .map(|it| file.with_file_name(it))
                    .into_iter()
                    .find(|it| it.exists())
                    .unwrap();
                exports(&file, &format!("{prefix}{}::", it.ident), found);
            }
            _ => {}
        }
        found.extend(names.iter().map(|name| format!("{prefix}{name}")));
    }
}

fn leaves(tree: &UseTree, names: &mut Vec<String>) {
    match tree {
        UseTree::Path(path) => leaves(&path.tree, names),
        UseTree::Group(group) => group.items.iter().for_each(|tree| leaves(tree, names)),
        UseTree::Name(it) => names.push(it.ident.to_string()),
        UseTree::Rename(it) => names.push(it.rename.to_string()),
        UseTree::Glob(_) => panic!("an export with `*` cannot be listed"),
    }
}

/// The names of arguments are no part of it.
fn signature(signature: &Signature) -> String {
    let argument = |argument: &FnArg| match argument {
        FnArg::Receiver(own) => text(own).trim_start_matches("mut ").to_owned(),
        FnArg::Typed(typed) => text(&typed.ty),
    };
    let Signature { asyncness, ident, generics, inputs, output, .. } = signature;
    let arguments = Vec::from_iter(inputs.iter().map(argument)).join(", ");
    let (asyncness, bounds) = (text(asyncness), text(&generics.where_clause));
    format!("{asyncness} fn {ident}{}({arguments}) {} {bounds}", text(generics), text(output))
        .trim()
        .to_owned()
}

/// Where nothing else can be added without a break, the count is part of it.
fn members(fields: &Fields, attributes: &[Attribute], in_an_enum: bool) -> Vec<String> {
    let open =
        fields.iter().enumerate().filter(|(_, it)| in_an_enum || is_public(&it.vis, &it.attrs));
    let name =
        |index: usize, field: &syn::Field| field.ident.as_ref().map_or(index.to_string(), text);
    let mut lines =
        Vec::from_iter(open.map(|(index, it)| format!(".{}: {}", name(index, it), text(&it.ty))));
    let is_whole = lines.len() == fields.len() && !has(attributes, "non_exhaustive");
    lines.extend(is_whole.then(|| format!(" has {} fields", fields.len())));
    lines
}

/// The name that an item belongs to, and its lines.
fn describe(item: &Item) -> Option<(String, Vec<String>)> {
    let derived = |attributes: &[Attribute]| {
        let lists = attributes
            .iter()
            .filter_map(|it| Some(text(&it.meta).strip_prefix("derive(")?.replace(')', "")));
        Vec::from_iter(
            lists.flat_map(|list| Vec::from_iter(list.split(", ").map(|it| format!(": {it}")))),
        )
    };
    if let Item::Impl(block) = item {
        let Type::Path(owner) = &*block.self_ty else { return None };
        let member = |member: &ImplItem| match member {
            ImplItem::Fn(it) if is_public(&it.vis, &it.attrs) => {
                Some(format!(" {}", signature(&it.sig)))
            }
            ImplItem::Const(it) if is_public(&it.vis, &it.attrs) => {
                Some(format!("::{}: {}", it.ident, text(&it.ty)))
            }
            _ => None,
        };
        let traits = block
            .trait_
            .iter()
            .map(|(_, path, _)| format!(": {}", text(path.segments.last().unwrap())));
        let name = owner.path.segments.last()?.ident.to_string();
        let rests = traits.filter(|it| it != ": Drop").chain(block.items.iter().filter_map(member));
        return Some((name.clone(), rests.map(|rest| format!("{name}{rest}")).collect()));
    }
    // Two types get their members from a macro's list.
    if let Item::Macro(list) = item {
        let (name, separator) = match &*text(&list.mac.path) {
            "codes" => ("Code", ';'),
            "stated_limits" => ("StatedLimits", ','),
            _ => return None,
        };
        let members = list.mac.tokens.to_string();
        let members =
            members.lines().filter(|line| !line.trim().starts_with("///")).collect::<String>();
        let rests =
            members.split(separator).filter_map(|it| it.rsplit("\"]").next()).map(str::trim);
        let rests = rests
            .filter(|rest| !rest.is_empty())
            .map(|rest| Vec::from_iter(rest.split_whitespace()).join(" "));
        return Some((name.to_owned(), rests.map(|rest| format!("{name} has {rest}")).collect()));
    }
    let (name, _) = declared(item).filter(|it| it.1)?;
    let rests = match item {
        Item::Struct(it) => [derived(&it.attrs), members(&it.fields, &it.attrs, false)].concat(),
        Item::Enum(it) => {
            let variants = it.variants.iter().flat_map(|variant| {
                let fields = members(&variant.fields, &variant.attrs, true);
                fields.into_iter().map(|rest| format!("::{}{rest}", variant.ident))
            });
            let count = (!has(&it.attrs, "non_exhaustive"))
                .then(|| format!(" has {} variants", it.variants.len()));
            variants.chain(count).chain(derived(&it.attrs)).collect()
        }
        Item::Fn(it) => vec![format!(" is {}", signature(&it.sig))],
        Item::Type(it) => vec![format!(" = {}", text(&it.ty))],
        Item::Const(it) => vec![format!(": {}", text(&it.ty))],
        _ => Vec::new(),
    };
    Some((name.clone(), rests.into_iter().map(|rest| format!("{name}{rest}")).collect()))
}
