//! Puts scripted models, tools, folders and children in the place of a config's own, for `lazaret test`.

use std::sync::Arc;

use lazaret_kernel::{AgentBody, Definition};

use crate::Config;

impl Config {
    /// Takes what `scripted` defines in place of its own. The scope, the schemas and the rules stay, so a
    /// test meets the checks that a real run does. The lock does not apply.
    #[doc(hidden)]
    pub fn with_stand_ins(mut self, scripted: Self) -> Self {
        self.models.extend(scripted.models);
        for (name, mut stand_in) in scripted.tools {
            if let Some(own) = self.tools.get_mut(&name) {
                let input_schema = own.rules.input_schema.take().or(stand_in.rules.input_schema);
                stand_in.rules = own.rules.clone();
                stand_in.rules.input_schema = input_schema;
                *own = stand_in;
            }
        }
        for (name, stand_in) in scripted.folders {
            self.folders.entry(name).and_modify(|own| own.move_to(stand_in));
        }
        for (name, stand_in) in scripted.policy.agents {
            let Some((own, code)) = self.policy.agents.get_mut(&name).zip(stand_in.component())
            else {
                continue;
            };
            // A real child's text is usually untrusted, so a scripted child's is sealed too.
            let code = code.clone().with_trust_level(lazaret_engine::TrustLevel::Pinned);
            let definition = Definition {
                description: Some(own.description().to_owned()),
                input_schema: own.input_schemas().next().cloned(),
                output_schema: own.output_schemas().next().cloned(),
                is_optional: own.is_optional,
                in_background: own.in_background,
                ..Definition::new(&name, AgentBody::Component(code))
            };
            *own = Arc::new(definition);
        }
        (self.lock_file, self.policy.signers) = Default::default();
        Self { is_for_a_test: true, ..self }
    }
}
