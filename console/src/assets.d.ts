// esbuild gathers these into console.css.
declare module "*.css";
