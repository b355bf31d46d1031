// What a rollout says of itself in Temporal's Web UI, as Markdown.
import { operationIdFor } from '../ids.js';
import { workflowIdOf } from '../names.js';
import { lastOrders, listOf, paragraphs, workflowsPath } from '../operation/details.js';
import { commandsForRollout, withoutCommands } from '../operation/next-commands.js';
import { clip, markdown } from '../text.js';
import { goingBackFrom } from './going-back.js';
import { rolloutSummary, type RolloutInput } from './input.js';
import { isBusy, isFailing, unitsThat, type RolloutRecord, type UnitProgress } from './record.js';

const UNITS_SHOWN = 20;

export function rolloutDetails(
  input: RolloutInput,
  record: RolloutRecord,
  namespace: string,
  signals: readonly string[],
): string {
  const { id, accepted } = input;
  const { state, reason, audit } = record;
  const workflows = workflowsPath(namespace);

  const units = (title: string, test: (unit: UnitProgress) => boolean): string => {
    const places = unitsThat(record, test);
    const lines = places.slice(0, UNITS_SHOWN).map((unit) => {
      const { state, reason, attempt, without } = record.units[unit] ?? {};
      const label = markdown(input.units[unit]?.label ?? '');
      const name = without ? label : `[${label}](${workflows}/${workflowIdOf(operationIdFor(id, { unit, attempt }))})`;
      return `${name}: ${state}${reason ? `, ${markdown(withoutCommands(reason))}` : ''}`;
    });
    return listOf(title, places.length > lines.length ? [...lines, `and ${places.length - lines.length} more`] : lines);
  };

  const commands = state === 'Held' ? commandsForRollout(id, record) : [];
  const back = goingBackFrom(input, record);
  return paragraphs([
    // A later run has lost what was given at the start, so the request is repeated here.
    markdown(
      `${rolloutSummary(input)}, for ${accepted.caller.name}${accepted.reason && `: ${clip(accepted.reason, 300)}`}`,
    ),
    `**${state}**: ${markdown(withoutCommands(reason))}`,
    listOf(
      'Commands',
      commands.map(({ command, effect }) => `\`${command}\`: ${effect.toLowerCase()}.`),
    ),
    // As a block, since alerts' names may hold backticks. They hold no line end, so nothing can close it.
    back ? `**Going back**\n\n${back.effect}:\n\n\`\`\`\n${back.command}\n\`\`\`` : '',
    lastOrders(audit),
    units('Failed units', isFailing),
    units('Open units', isBusy),
    `[All its operations](${workflows}?query=${encodeURIComponent(`MnmeOrigin="rollout ${id}"`)})`,
    listOf('Signals that apply now', signals),
  ]);
}
