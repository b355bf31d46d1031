// Generates the protobuf types, compiles the source, and bundles the fleet page and the workflows.
// Type errors are `npm run lint`'s job.
import { DefaultLogger, bundleWorkflowCode } from '@temporalio/worker';
import { buildSync } from 'esbuild';
import { execFileSync } from 'node:child_process';
import { chmodSync, existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { resolve } from 'node:path';

const run = (tool, ...args) => execFileSync(resolve('node_modules/.bin', tool), args, { stdio: ['ignore', 2, 2] });

// `npx mnme` in a checkout calls this as `prepare`, and must not pull the build from under a running demo.
if (process.env.npm_command === 'exec' && existsSync('dist/workflows.bundle.js')) process.exit(0);

rmSync('dist', { recursive: true, force: true });
mkdirSync('dist');
run('buf', 'generate');
run('buf', 'build', '--as-file-descriptor-set', '--output', 'dist/descriptors.binpb');
// Only the package needs declarations, and without them the compiler need not read our dependencies.
const quick = process.argv.includes('--quick') ? ['--declaration', 'false', '--noResolve'] : [];
run('tsc', '--noCheck', '--incremental', 'false', '--tsBuildInfoFile', 'null', ...quick);
chmodSync('dist/cli/main.js', 0o755);

buildSync({
  entryPoints: ['main.tsx', 'main.css', 'index.html', 'icon.svg'].map((name) => `src/page/${name}`),
  outdir: 'dist/page',
  bundle: true,
  minify: true,
  format: 'esm',
  loader: { '.html': 'copy', '.svg': 'copy' },
  footer: { js: `/* This file includes Preact.\n\n${readFileSync('node_modules/preact/LICENSE', 'utf8')}*/` },
});

const workflowsPath = resolve('dist/workflows/index.js');
const { code } = await bundleWorkflowCode({
  workflowsPath,
  workflowInterceptorModules: [resolve('dist/workflows/replay-again.js')],
  // Otherwise every run would load its own copy of every module, which takes megabytes. So no module may keep state.
  preloadModules: [workflowsPath],
  // Each worker parses the source map, and needs only its positions.
  webpackConfigHook: (config) => ({ ...config, devtool: 'inline-nosources-source-map' }),
  logger: new DefaultLogger('ERROR'),
});
// Written last: its date tells `ready.js` that the build is whole.
writeFileSync('dist/workflows.bundle.js', code);
