//! `lazaret inspect`.

use std::io::{self, Write};
use std::process::ExitCode;

use lazaret::{Class, Field, Inspection, Runtime};
use lazaret_core::text::{Escaped, excerpt};
use serde_json::Value;

use crate::args::InspectArgs;
use crate::output::{columns, json_line, print, visible};
use crate::run::{config_file, load_config, named_task};

pub(crate) fn inspect(args: &InspectArgs) -> anyhow::Result<ExitCode> {
    let runtime = Runtime::new(load_config(config_file(args.config.as_deref()).as_deref())?)?;
    let inspection =
        runtime.inspect(&named_task(&runtime, &args.agent, args.schema.as_deref())?)?;
    print(
        |out| {
            if args.json { json_line::write(out, &inspection) } else { describe(out, &inspection) }
        },
    )
}

fn describe(out: &mut impl Write, inspection: &Inspection) -> io::Result<()> {
    let Inspection { agent, sha256, imports, fields, closed_bits, .. } = inspection;
    writeln!(out, "{}", Escaped(agent))?;
    sha256.iter().try_for_each(|digest| writeln!(out, "sha256 {digest}"))?;
    if imports.is_empty() {
        writeln!(out, "\nIt imports nothing.")?;
    } else {
        let rows = imports.iter().map(|import| {
            [
                excerpt(&import.name),
                import.capability.as_deref().unwrap_or("none can grant it").to_owned(),
            ]
        });
        writeln!(out)?;
        columns(out, ["IMPORT", "CAPABILITY"], rows)?;
    }
    writeln!(out)?;
    columns(out, ["OUTPUT FIELD", "CLASS", "BITS", "TO CLOSE IT"], fields.iter().map(row))?;
    writeln!(
        out,
        "\nWith its text sealed, one output tells a parent at most {closed_bits:.1} bits."
    )?;
    if inspection.is_unpinned {
        writeln!(
            out,
            "Until you pin its `sha256`, only your own schema closes a field, and a parent is shown none of these words:"
        )?;
        let words = inspection.manifest_words.iter().filter_map(Value::as_object).flatten();
        for (key, value) in words {
            writeln!(out, "  {key}: {}", visible(&value.to_string()))?;
        }
    }
    Ok(())
}

fn row(field: &Field) -> [String; 4] {
    [
        if field.pointer.is_empty() { "(the whole)".to_owned() } else { excerpt(&field.pointer) },
        if field.class == Class::Closed { "closed" } else { "text" }.to_owned(),
        field.bits.map_or_else(|| "any".to_owned(), |bits| format!("{bits:.1}")),
        field.remedy.clone().unwrap_or_default(),
    ]
}
