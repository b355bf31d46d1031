import js from '@eslint/js';
import { createNodeResolver, importX } from 'eslint-plugin-import-x';
import { defineConfig } from 'eslint/config';
import ts from 'typescript-eslint';

/**
 * Which of our folders each folder may import. Each names only folders above it, so all point toward `core` and no
 * two form a circle.
 */
const mayImport = {
  gen: [],
  core: [],
  sim: ['gen'],
  drivers: ['core', 'gen'],
  store: ['core'],
  client: ['core', 'gen', 'drivers'],
  config: ['core', 'drivers'],
  mesh: ['core', 'gen', 'drivers'],
  rehearsal: ['core', 'drivers'],
  app: ['core', 'drivers', 'store', 'mesh'],
  activities: ['core', 'drivers', 'store', 'mesh', 'app'],
  // Workflows run in a sandbox. They take only their messages from `app`, and only types from `activities`.
  workflows: ['core'],
  api: ['core', 'gen', 'drivers', 'store', 'mesh', 'app'],
  web: ['core', 'gen', 'drivers', 'store', 'mesh', 'app', 'api'],
  // It runs in a browser.
  page: ['core'],
  server: ['core', 'sim', 'drivers', 'store', 'config', 'mesh', 'app', 'activities', 'workflows', 'api', 'web'],
  cli: ['core', 'gen', 'sim', 'drivers', 'client', 'config', 'mesh', 'rehearsal', 'app', 'server'],
};

const layers = Object.entries(mayImport).map(([folder, allowed]) => {
  const closed = Object.keys(mayImport).filter((other) => other !== folder && !allowed.includes(other));
  const message = `src/${folder} may import only: ${allowed.join(', ') || 'itself'}.`;
  const patterns = closed.map((other) => ({
    regex: `^(\\.\\./)+${other}/${folder === 'workflows' && other === 'app' ? '(?!messages)' : ''}`,
    message,
    allowTypeImports: folder === 'workflows' && other === 'activities',
  }));
  if (folder === 'core') patterns.push({ regex: '^(node:|@temporalio/|@grpc/)', message: 'src/core is pure.' });
  return {
    files: [`src/${folder}/**`],
    rules: { '@typescript-eslint/no-restricted-imports': ['error', { patterns }] },
  };
});

const noUpdates = { selector: 'Identifier[name="defineUpdate"]', message: 'See signals.ts.' };

export default defineConfig(
  { ignores: ['dist', 'src/gen', '.mnme'] },
  js.configs.recommended,
  ts.configs.recommended,
  { rules: { 'no-undef': 'off', '@typescript-eslint/no-unused-vars': ['error', { ignoreRestSiblings: true }] } },
  {
    files: ['src/**/*.{ts,tsx}'],
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
      '@typescript-eslint/explicit-function-return-type': ['error', { allowExpressions: true }],
      '@typescript-eslint/no-floating-promises': 'error',
      '@typescript-eslint/no-misused-promises': 'error',
      '@typescript-eslint/no-non-null-assertion': 'error',
      '@typescript-eslint/switch-exhaustiveness-check': ['error', { considerDefaultExhaustiveForUnions: true }],
    },
  },
  {
    files: ['src/**/*.ts'],
    plugins: { 'import-x': importX },
    settings: {
      'import-x/extensions': ['.ts'],
      'import-x/parsers': { '@typescript-eslint/parser': ['.ts'] },
      'import-x/resolver-next': [createNodeResolver({ extensionAlias: { '.js': ['.ts'] } })],
    },
    rules: { 'import-x/no-cycle': ['error', { ignoreExternal: true }] },
  },
  {
    files: ['src/core/**'],
    rules: {
      'no-restricted-properties': [
        'error',
        { object: 'Date', property: 'now', message: 'Take the time as an input.' },
        { object: 'Math', property: 'random' },
      ],
    },
  },
  {
    files: ['src/workflows/**'],
    rules: {
      'no-restricted-syntax': ['error', noUpdates],
    },
  },
  {
    files: ['src/workflows/operation/**'],
    ignores: ['src/workflows/operation/run.ts'],
    rules: {
      'no-restricted-syntax': [
        'error',
        noUpdates,
        {
          selector: `:matches(AssignmentExpression > MemberExpression.left[object.type!='ThisExpression'], MemberExpression[object.name='Object'][property.name='assign'])`,
          message: "Change an operation's state through a transition in src/core/operation.",
        },
      ],
    },
  },
  layers,
);
