import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import ts from 'typescript-eslint';

/** Which of our folders each folder may import. Everything points toward `core`; only `cli` sees them all. */
const mayImport = {
  core: [],
  client: ['core', 'gen', 'drivers'],
  drivers: ['core', 'gen'],
  sim: ['gen'],
  activities: ['core', 'drivers'],
  workflows: ['core'],
  api: ['core', 'gen', 'drivers', 'activities'],
  mesh: ['core', 'gen', 'drivers'],
};
const folders = [...Object.keys(mayImport), 'gen', 'cli'];

const layers = Object.entries(mayImport).map(([folder, allowed]) => {
  const closed = folders.filter((other) => other !== folder && !allowed.includes(other));
  const patterns = [
    {
      // Anyone who talks to Temporal may know what the workflows can be told.
      regex: `^(\\.\\./)+(${closed.join('|')})/${allowed.includes('drivers') ? '(?!messages)' : ''}`,
      message: `src/${folder} may import only: ${allowed.join(', ') || 'itself'}.`,
      // A workflow names its activities by their types.
      allowTypeImports: folder === 'workflows',
    },
  ];
  if (folder === 'core') patterns.push({ regex: '^(node:|@temporalio/|@grpc/)', message: 'src/core is pure.' });
  return {
    files: [`src/${folder}/**`],
    rules: { '@typescript-eslint/no-restricted-imports': ['error', { patterns }] },
  };
});

export default defineConfig(
  { ignores: ['dist', 'src/gen', '.mnme'] },
  js.configs.recommended,
  ts.configs.recommended,
  { rules: { 'no-undef': 'off', '@typescript-eslint/no-unused-vars': ['error', { ignoreRestSiblings: true }] } },
  {
    files: ['src/**/*.ts'],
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
      'no-restricted-syntax': ['error', { selector: 'Identifier[name="defineUpdate"]', message: 'See answers.ts.' }],
    },
  },
  layers,
);
