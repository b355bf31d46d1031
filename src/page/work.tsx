// Operations and rollouts.
import { describeGpuHours } from '../core/drain/words.js';
import type { ComponentChildren, VNode } from 'preact';
import type { Card, OperationCard, RolloutCard, Shelf } from '../core/fleet-page.js';
import { count, printable } from '../core/text.js';
import { Ago, amount, Badge, Commands, duration, Lane, linkTo, prose, when, Workflow } from './parts.js';

const PHASES = ['waiting', 'booked', 'draining', 'guarded', 'updating', 'taken', 'returning', 'held'];
/** The colour that each part of a progress bar takes, from done to not begun. */
const NODE_PARTS = {
  returned: 'returning',
  moved: 'returning',
  returning: 'returning',
  held: 'held',
  taken: 'taken',
  updating: 'updating',
  guarded: 'guarded',
  draining: 'draining',
  booked: 'booked',
  waiting: 'waiting',
};
const UNIT_PARTS = {
  Completed: 'returning',
  Held: 'held',
  Failed: 'held',
  Cancelled: 'guarded',
  'In Progress': 'updating',
  Scheduled: 'waiting',
};

export function WorkCard({
  card,
  children,
  says,
  offersCommands = card.state === 'Held',
}: {
  card: Card;
  children?: ComponentChildren;
  /** In place of its reason, which the page has elsewhere or in a better form. */
  says?: ComponentChildren;
  offersCommands?: boolean;
}): VNode {
  const { id, workflowId, state, summary, reason, request, commands } = card;
  return (
    <article class="card" data-state={state}>
      <h3>
        <Badge state={state} /> <Workflow id={workflowId}>{printable(summary)}</Workflow>
      </h3>
      {says || <p>{prose(reason)}</p>}
      {children}
      <p class="hint">
        <a href={linkTo('node', id)}>
          <code>{id.slice(0, 8)}</code>
        </a>{' '}
        · {printable(request.by)}, <Ago time={request.at} />
        {request.reason && <> · “{printable(request.reason)}”</>}
      </p>
      <Commands commands={commands} isOpen={offersCommands} />
    </article>
  );
}

function Progress({ counts, parts }: { counts: Record<string, number>; parts: Record<string, string> }): VNode {
  const present = Object.keys(parts).filter((part) => counts[part]);
  return (
    <div class="progress">
      <div aria-hidden="true">
        {present.map((part) => (
          <i key={part} class={`phase ${parts[part]}`} style={{ flexGrow: counts[part] }} />
        ))}
      </div>
      <small>{present.map((part) => `${amount(counts[part] ?? 0)} ${part.toLowerCase()}`).join(' · ')}</small>
    </div>
  );
}

export function Operations({ shelf: { cards, total }, state }: { shelf: Shelf; state: string }): VNode {
  return (
    <>
      {cards.map((card) => (
        <Operation key={card.id} card={card} />
      ))}
      {total > cards.length && (
        <p class="hint">
          And {amount(total - cards.length)} more: <code>mnme list --state "{state}"</code>
        </p>
      )}
    </>
  );
}

export function Operation({ card }: { card: OperationCard }): VNode {
  const faults = card.faults.map(({ text, hosts, search }) => (
    <p>
      {prose(text)}{' '}
      <small>
        on <a href={linkTo('node', search)}>{printable(hosts)}</a>
      </small>
    </p>
  ));
  return (
    <WorkCard card={card} says={faults.length > 0 && faults}>
      {card.state === 'In Progress' && <Progress counts={card.phases} parts={NODE_PARTS} />}
    </WorkCard>
  );
}

export function Rollout({ card }: { card: RolloutCard }): VNode {
  const { id, state, lanes, states, uncounted, request, until, outlook, finishBy, waiting, skipped } = card;
  // A held unit may outlast its rollout.
  const period = { from: request.at, to: Math.max(until, ...lanes.map(({ lane }) => lane.at(-1)?.to ?? 0)) };
  const units = Object.values(states).reduce((sum, some) => sum + some, 0);
  return (
    <WorkCard card={card} offersCommands={false} says={state === 'Held' && states.Held && <p>It needs a person.</p>}>
      <p class="figures">
        <b>
          {amount(states.Completed ?? 0)} of {amount(units)} done
        </b>
        <b>{describeGpuHours(card.gpuHours)} out of service</b>
        {uncounted > 0 && <small>without {count(uncounted, 'operation')} not read</small>}
      </p>
      {(outlook ?? finishBy) && (
        <p class="figures">
          {outlook && (
            <b class={outlook.endsAt > (finishBy ?? Infinity) ? 'bad' : ''}>
              Ends {outlook.isGuess ? 'perhaps' : 'about'} {when(outlook.endsAt)}
            </b>
          )}
          {finishBy && <b>To finish by {when(finishBy)}</b>}
          {outlook && <small>with about {describeGpuHours(outlook.idleGpuHours)} more idle</small>}
        </p>
      )}
      <Progress counts={states} parts={UNIT_PARTS} />
      {lanes.length > 0 && (
        <div class="lanes">
          {lanes.map(({ id, label, wave, state, workflowId, lane }) => (
            <div key={workflowId}>
              <span>
                <a href={linkTo('node', id)}>{printable(label)}</a>{' '}
                <small>{wave === 0 ? 'canary' : `wave ${wave}`}</small>
              </span>
              <Lane spans={lane} period={period} />
              <Badge state={state} />
            </div>
          ))}
          <div class="axis">
            <span />
            <span>
              <small>{new Date(period.from).toLocaleTimeString(undefined, { timeStyle: 'short' })}</small>
              <small>+{duration(period.to - period.from)}</small>
            </span>
          </div>
        </div>
      )}
      <Named what="Waiting" {...waiting} />
      <Named what="Up to date already" {...skipped} />
      <p class="hint">
        {lanes.length < units && `${amount(units - lanes.length)} of ${count(units, 'unit')} have no lane here. `}
        <a href={linkTo('node', id)}>See every unit</a>
      </p>
      <PhaseLegend />
    </WorkCard>
  );
}

function Named({ what, total, labels }: { what: string } & RolloutCard['waiting']): VNode | null {
  const more = total > labels.length ? ` and ${amount(total - labels.length)} more` : '';
  return total > 0 ? (
    <p class="hint">
      {what}: {printable(labels.join(', '))}
      {more}
    </p>
  ) : null;
}

export function PhaseLegend(): VNode {
  return (
    <ul class="legend" aria-label="Phases">
      {PHASES.map((phase) => (
        <li>
          <i class={`phase ${phase}`} /> {phase}
        </li>
      ))}
    </ul>
  );
}
