// The host supplies these imports, so the bundler need not look for them.
export default { external: [/^lazaret:agent\//] };
