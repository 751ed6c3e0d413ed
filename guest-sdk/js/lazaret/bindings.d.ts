// jco supplies these modules. `wit/` says what is in them.
declare module "lazaret:agent/*";
