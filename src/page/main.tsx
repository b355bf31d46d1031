// The fleet page, from top to bottom: the verdict, what needs a person, the racks, and the work.
import { render, type VNode } from 'preact';
import { useEffect, useRef, useState } from 'preact/hooks';
import type { Fleet, Overview } from '../core/fleet-page.js';
import { CELLS } from '../core/site/fleet.js';
import { count, printable, someOf } from '../core/text.js';
import { Calendar } from './calendar.js';
import { Floor } from './floor.js';
import { Nodes, Panel } from './panel.js';
import { amount, duration, linkTo, Section, Setting } from './parts.js';
import { usePolled, type Polled } from './poll.js';
import { countTrouble, Trouble } from './trouble.js';
import { Versions } from './versions.js';
import { Operations, Rollout } from './work.js';

/** A reading this old is not called live, even if nothing has failed yet. */
const STALE_MS = 30_000;
const UNHEALTHY_SHOWN = 8;

const VIEWS = { now: 'Now', versions: 'Versions', calendar: 'Calendar' };

type Answer = Overview & { now: number };

function Page(): VNode {
  const polled = usePolled<Answer>('overview', 1000, 8000);
  const { fleet, now = 0, workflowsUrl } = polled.answer ?? {};
  const warning = warningOf(polled);
  const verdict = warning ? 'Not live' : fleet ? verdictOf(fleet) : 'Reading the site…';
  const mood =
    warning || !fleet
      ? 'unsure'
      : countTrouble(fleet) > 0
        ? 'bad'
        : fleet.problems.length + fleet.warnings.length + (fleet.drift?.behind ?? 0) > 0
          ? 'unsure'
          : 'good';
  useEffect(() => void (document.title = `${verdict} · mnme`), [verdict]);
  const opened = new URLSearchParams(useHash().slice(1));
  const view = opened.get('view') ?? 'now';
  const kind = (['node', 'rack'] as const).find((key) => opened.has(key));

  return (
    <Setting.Provider value={{ now, workflowsUrl }}>
      <header class="top">
        <span class="brand">
          <img src="icon.svg" alt="" /> mnme
        </span>
        <h1 class={mood} aria-live="polite">
          {verdict}
        </h1>
        <Search />
      </header>
      {warning && (
        <p class="banner" role="alert">
          {printable(warning)}
        </p>
      )}
      <nav>
        {Object.entries(VIEWS).map(([name, title]) => (
          <a href={`#view=${name}`} aria-current={name === view ? 'page' : undefined}>
            {title}
          </a>
        ))}
      </nav>
      {fleet && (
        <main class={warning ? 'stale' : ''}>
          {view === 'versions' ? <Versions /> : view === 'calendar' ? <Calendar /> : <Site fleet={fleet} />}
        </main>
      )}
      {kind && <Panel key={opened.toString()} kind={kind} name={opened.get(kind) ?? ''} isStale={Boolean(warning)} />}
    </Setting.Provider>
  );
}

function warningOf({ answer, error, isLost }: Polled<Answer>): string | undefined {
  const since = answer?.fleet ? ` This is the site as it was at ${new Date(answer.readAt).toLocaleString()}.` : '';
  if (isLost) return `Lost the server, and trying again.${since}`;
  if (error) return `The server says: ${error}.${since}`;
  if (answer?.error) return `The server cannot read Temporal: ${answer.error}.${since}`;
  const ageMs = answer?.fleet ? answer.now - answer.readAt : 0;
  return ageMs > STALE_MS ? `The last reading is ${duration(ageMs)} old.${since}` : undefined;
}

function verdictOf(fleet: Fleet): string {
  const trouble = countTrouble(fleet);
  if (trouble > 0) return trouble === 1 ? '1 thing needs a person' : `${amount(trouble)} things need a person`;
  if (fleet.warnings.length > 0) return "mnme's own servers need a look";
  if (fleet.problems.length > 0) return 'Part of the site cannot be read';
  const { behind = 0, total = 0 } = fleet.drift ?? {};
  return behind > 0
    ? `${amount(behind)} of ${amount(total)} nodes were behind at the last reading`
    : 'Nothing waits for a person';
}

function Site({ fleet }: { fleet: Fleet }): VNode {
  const { racks, rollouts, running, queued, failed, unhealthy, problems, spentBy } = fleet;
  const unitsWaiting = rollouts.reduce((sum, { waiting }) => sum + waiting.total, 0);
  const sick =
    racks
      .map((rack) => rack.trays + rack.switches + rack.powerShelves)
      .join('')
      .split(CELLS.unhealthy).length - 1;
  return (
    <>
      {fleet.warnings.map((warning) => (
        <p class="banner">{printable(warning)}</p>
      ))}
      {problems.map((problem) => (
        <p class="banner">Not read: {printable(problem)}</p>
      ))}
      <Figures fleet={fleet} />
      <Trouble fleet={fleet} />
      <div class="wide">
        <Floor racks={racks} />
        {rollouts.length > 0 && (
          <Section title="Rollouts" name="rollouts">
            {rollouts.map((card) => (
              <Rollout key={card.id} card={card} />
            ))}
          </Section>
        )}
      </div>
      <div class="narrow">
        <Section title="Running" total={running.total} name="running">
          <Operations shelf={running} state="In Progress" />
          {running.total === 0 && <p class="empty">No work is under way.</p>}
        </Section>
        <Section title="Queue" total={queued.total} name="queue">
          <Operations shelf={queued} state="Scheduled" />
          {spentBy.length > 0 && <p class="hint">The budget is spent by {printable(someOf(spentBy, 20))}.</p>}
          {unitsWaiting > 0 && (
            <p class="empty">
              {count(unitsWaiting, 'unit')} of rollouts {unitsWaiting === 1 ? 'waits' : 'wait'} for a turn.
            </p>
          )}
          {queued.total + unitsWaiting === 0 && <p class="empty">Nothing is waiting to start.</p>}
        </Section>
        {sick > 0 && (
          <Section title="Unhealthy nodes" total={sick} name="sick">
            <Nodes nodes={unhealthy.slice(0, UNHEALTHY_SHOWN)} total={sick} />
          </Section>
        )}
        {failed.total > 0 && (
          <Section title="Failed in the last day" total={failed.total} name="failed">
            <Operations shelf={{ ...failed, cards: failed.cards.slice(0, 4) }} state="Failed" />
          </Section>
        )}
      </div>
    </>
  );
}

function Figures({ fleet: { racks, traysOut, traysLimit, running, queued, held } }: { fleet: Fleet }): VNode {
  const trays = racks.map((rack) => rack.trays).join('');
  const amountOf = (cell: string): number => trays.split(cell).length - 1;
  const [serving, unknown] = [amountOf(CELLS.serving) + amountOf(CELLS.booked), amountOf(CELLS.unknown)];
  const figures = [
    [
      'Trays serving',
      serving === 0 && unknown > 0 ? undefined : serving,
      `of ${amount(trays.length)}${unknown > 0 ? `, with ${amount(unknown)} unknown` : ''}`,
    ],
    ['Trays out', traysOut, traysLimit === undefined ? 'no budget' : `of ${amount(traysLimit)} allowed`],
    ['Running', running.total],
    ['Queued', queued.total],
    ['Held', held.total],
  ] as const;
  return (
    <dl class="totals">
      {figures.map(([name, value, of]) => (
        <div class={name === 'Held' && value ? 'bad' : ''}>
          <dt>{name}</dt>
          <dd>
            {value === undefined ? '?' : amount(value)} <small>{of}</small>
          </dd>
        </div>
      ))}
    </dl>
  );
}

function Search(): VNode {
  const input = useRef<HTMLInputElement>(null);
  useEffect(() => {
    addEventListener('keydown', (event) => {
      if (event.key !== '/' || event.target === input.current) return;
      event.preventDefault();
      input.current?.select();
    });
  }, []);
  const find = (event: Event): void => {
    event.preventDefault();
    const name = input.current?.value.trim();
    // A panel that closes gives the focus back, and "/" must then begin a new search.
    input.current?.blur();
    if (name) location.hash = linkTo('node', name);
  };
  return (
    <form role="search" onSubmit={find}>
      <input
        ref={input}
        type="search"
        maxLength={256}
        placeholder="Host, rack or operation  ( / )"
        aria-label="Find a node"
        autocomplete="off"
        autocapitalize="off"
        spellcheck={false}
      />
    </form>
  );
}

function useHash(): string {
  const [hash, setHash] = useState(location.hash);
  useEffect(() => addEventListener('hashchange', () => setHash(location.hash)), []);
  return hash;
}

render(<Page />, document.body);
