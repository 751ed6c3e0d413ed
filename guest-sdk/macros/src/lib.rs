//! The `#[agent]` attribute. Use it through `lazaret-guest`.

use proc_macro2::TokenStream;
use quote::quote;
use syn::meta::ParseNestedMeta;
use syn::punctuated::Punctuated;
use syn::{Error, Expr, ExprLit, ItemFn, Lit, LitStr, Meta, Token, parse_macro_input};

/// Makes a function the crate's agent.
///
/// The function takes its content, or its input and then its content, and returns
/// `Result<impl Output, Failure>`. Its name, its doc comment and its types become the manifest,
/// along with these optional arguments:
///
/// | argument | example |
/// |---|---|
/// | `name` | `name = "refund-desk"` |
/// | `capabilities` | `capabilities = ["model:default", "log"]` |
/// | `failures` | `failures = ["not_a_refund"]` |
/// | `limits` | `limits(model_calls = 2, memory = "32MiB")` |
#[proc_macro_attribute]
pub fn agent(
    arguments: proc_macro::TokenStream,
    item: proc_macro::TokenStream,
) -> proc_macro::TokenStream {
    let mut declared = Declared::default();
    let parser = syn::meta::parser(|argument| declared.parse(&argument));
    parse_macro_input!(arguments with parser);
    let function = parse_macro_input!(item as ItemFn);
    expand(declared, &function).unwrap_or_else(Error::into_compile_error).into()
}

#[derive(Default)]
struct Declared {
    name: Option<String>,
    capabilities: Vec<LitStr>,
    failures: Vec<LitStr>,
    /// Members of a JSON object.
    limits: Vec<String>,
}

impl Declared {
    fn parse(&mut self, argument: &ParseNestedMeta) -> syn::Result<()> {
        match key(argument)?.as_str() {
            "name" => self.name = Some(argument.value()?.parse::<LitStr>()?.value()),
            "capabilities" => self.capabilities = strings(argument)?,
            "failures" => self.failures = strings(argument)?,
            "limits" => argument.parse_nested_meta(|limit| {
                let value = match limit.value()?.parse()? {
                    Lit::Int(number) => number.base10_digits().to_owned(),
                    Lit::Float(number) => number.base10_digits().to_owned(),
                    Lit::Str(text) => format!("{:?}", text.value()),
                    _ => {
                        return Err(
                            limit.error("a limit is a number, or a string such as \"32MiB\"")
                        );
                    }
                };
                self.limits.push(format!("{:?}:{value}", key(&limit)?));
                Ok(())
            })?,
            _ => {
                return Err(
                    argument.error("expected `name`, `capabilities`, `failures` or `limits`")
                );
            }
        }
        Ok(())
    }
}

fn key(argument: &ParseNestedMeta) -> syn::Result<String> {
    Ok(argument.path.require_ident()?.to_string())
}

fn strings(argument: &ParseNestedMeta) -> syn::Result<Vec<LitStr>> {
    let value = argument.value()?;
    let list;
    syn::bracketed!(list in value);
    Ok(Punctuated::<LitStr, Token![,]>::parse_terminated(&list)?.into_iter().collect())
}

/// The first paragraph of the function's doc comment.
fn description(function: &ItemFn) -> String {
    let lines = function.attrs.iter().filter_map(|attribute| match &attribute.meta {
        Meta::NameValue(doc) if doc.path.is_ident("doc") => match &doc.value {
            Expr::Lit(ExprLit { lit: Lit::Str(line), .. }) => Some(line.value().trim().to_owned()),
            _ => None,
        },
        _ => None,
    });
    lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join(" ")
}

fn expand(declared: Declared, function: &ItemFn) -> syn::Result<TokenStream> {
    let signature = &function.sig;
    if let Some(keyword) = signature.asyncness {
        return Err(Error::new_spanned(keyword, "an agent is a plain function: its calls block"));
    }
    let ident = &signature.ident;
    let agent = match signature.inputs.len() {
        1 => quote!(|_: __sdk::NoInput, content| #ident(content)),
        2 => quote!(#ident),
        _ => {
            return Err(Error::new_spanned(
                signature,
                "an agent takes `(content)` or `(input, content)`",
            ));
        }
    };
    let Declared { name, capabilities, failures, limits } = declared;
    let name = name.unwrap_or_else(|| ident.to_string().replace('_', "-"));
    let description = description(function);
    let limits = format!("{{{}}}", limits.join(","));

    Ok(quote! {
        #function

        const _: () = {
            use ::lazaret_guest::__private as __sdk;
            use __sdk::bindings::exports::lazaret::agent::agent as __contract;

            #[allow(dead_code, reason = "exported on wasm32 alone")]
            struct __Agent;

            impl __contract::Guest for __Agent {
                fn run(
                    input: ::std::string::String,
                    documents: ::std::vec::Vec<__contract::Document>,
                ) -> ::std::result::Result<::std::string::String, ::std::string::String> {
                    __sdk::run(#agent, &input, documents)
                }
            }

            #[cfg(target_arch = "wasm32")]
            __sdk::bindings::export!(__Agent);

            // Schemas are computed, not constant, so the sealer calls this once and stores the result.
            // It returns the text's address in the high half and its length in the low half.
            #[allow(unsafe_code, dead_code, reason = "exported on wasm32 alone")]
            #[cfg_attr(target_arch = "wasm32", unsafe(export_name = "lazaret_manifest"))]
            extern "C" fn __manifest() -> u64 {
                let declared = __sdk::Declaration {
                    name: #name,
                    version: ::core::env!("CARGO_PKG_VERSION"),
                    description: #description,
                    capabilities: &[#(#capabilities),*],
                    failures: &[#(#failures),*],
                    limits: #limits,
                };
                let text = __sdk::describe(#agent, &declared).leak();
                ((text.as_ptr() as u64) << 32) | text.len() as u64
            }
        };
    })
}
