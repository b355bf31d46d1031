import colors from 'picocolors';
import { DEFAULT_API } from '../../config/defaults.js';
import type { Dev } from '../../server/dev/dev.js';

/** Where things are, and what to type next. */
export function nextSteps(
  { apiAddress, metricsUrl, temporalAddress, uiUrl, webUrl, site, playground }: Dev,
  staysUp: boolean,
): string {
  if (!staysUp)
    return `To explore, run "npx mnme dev". It stays up, with the fleet page and Temporal's Web UI, and suggests commands.`;
  const commands = [
    ...(apiAddress.endsWith(`:${DEFAULT_API.port}`) ? [] : [`export MNME_API=${apiAddress}`]),
    'npx mnme fleet',
    'npx mnme list',
    ...(playground
      ? [
          'npx mnme drift',
          'npx mnme plan --rack r3 --firmware default',
          'npx mnme schedule --rack r3 --firmware default --watch',
          'npx mnme take --rack r5 --for 10m --reason "a cable" --wait',
          `npx mnme schedule --rack r4 --firmware ${playground.manifests.bad} --watch   # fails, and is held`,
        ]
      : ['npx mnme nodes', 'npx mnme plan NODE --firmware MANIFEST']),
  ];
  return [
    `${colors.bold('Fleet page')} ${webUrl}`,
    `${colors.bold('Web UI')}     ${uiUrl}`,
    `${colors.bold('API')}        ${apiAddress}`,
    `${colors.bold('Temporal')}   ${temporalAddress}`,
    ...(metricsUrl ? [`${colors.bold('Metrics')}    ${metricsUrl}`] : []),
    `${colors.bold('Site file')}  ${site}${playground ? ' (simulated)' : ''}`,
    '',
    'In another terminal, try:',
    ...commands.map((command) => `  ${colors.cyan(command)}`),
    '',
    'Ctrl-C stops everything.',
  ].join('\n');
}
