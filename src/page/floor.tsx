// The racks as a floor plan: a cell for each node or, on a large site, for each rack.
import type { VNode } from 'preact';
import { useMemo } from 'preact/hooks';
import type { Rack } from '../core/fleet-page.js';
import { CELLS, CONDITIONS, type Condition } from '../core/site/fleet.js';
import { printable } from '../core/text.js';
import { amount, Cell, linkTo, LOOKS, Section } from './parts.js';

/** Past either of these, every rack is one cell, and only the most urgent are also drawn in full. */
const IN_FULL = { racks: 64, nodes: 3000 };
const URGENT_RACKS = 12;
/** A site without racks has all its nodes in one. */
const CELLS_IN_A_RACK = 240;

const CONDITION_OF = new Map<string, Condition>(CONDITIONS.map((condition) => [CELLS[condition], condition]));
const cellsOf = ({ trays, switches, powerShelves }: Rack): string => trays + switches + powerShelves;
const nameOf = ({ id }: Rack): string => printable(id) || 'No rack';

function countsIn(cells: string): [Condition, number][] {
  return CONDITIONS.map((condition) => [condition, cells.split(CELLS[condition]).length - 1]);
}

function worstIn(rack: Rack): Condition {
  const cells = cellsOf(rack);
  return CONDITIONS.find((condition) => cells.includes(CELLS[condition])) ?? 'serving';
}

function describe(rack: Rack, most = Infinity): string {
  const counts = countsIn(cellsOf(rack)).filter(([condition, count]) => count > 0 && condition !== 'serving');
  const words = counts.slice(0, most).map(([condition, count]) => `${count} ${LOOKS[condition].words}`);
  return words.join(', ') || 'serving';
}

export function Floor({ racks }: { racks: readonly Rack[] }): VNode {
  // Most readings change no cell, and then nothing is drawn again.
  return useMemo(() => <FloorPlan racks={racks} />, [JSON.stringify(racks)]);
}

function FloorPlan({ racks }: { racks: readonly Rack[] }): VNode {
  const cells = racks.map(cellsOf).join('');
  const isLarge = racks.length > IN_FULL.racks || cells.length > IN_FULL.nodes;
  // Thousands of racks have only a few different rows of cells among them.
  const looks = new Map<string, { worst: Condition; words: string }>();
  const lookOf = (rack: Rack): { worst: Condition; words: string } => {
    const look = looks.get(cellsOf(rack)) ?? { worst: worstIn(rack), words: describe(rack) };
    looks.set(cellsOf(rack), look);
    return look;
  };
  const urgency = (rack: Rack): number => CONDITIONS.indexOf(lookOf(rack).worst);
  const inFull = isLarge
    ? racks
        .filter((rack) => urgency(rack) < CONDITIONS.indexOf('unknown'))
        .sort((a, b) => urgency(a) - urgency(b))
        .slice(0, URGENT_RACKS)
    : racks;
  return (
    <Section title="Racks" total={racks.length} name="floor">
      <ul class="legend" aria-label="Legend">
        {countsIn(cells)
          .reverse()
          .map(([condition, count]) => (
            <li class={count > 0 ? '' : 'none'}>
              <Cell condition={condition} /> <b>{amount(count)}</b> {LOOKS[condition].words}
            </li>
          ))}
      </ul>
      <div class={isLarge ? 'racks few' : 'racks'} onKeyDown={moveFocus}>
        {inFull.map((rack, at) => (
          <Cabinet key={rack.id} rack={rack} isFirst={at === 0} />
        ))}
      </div>
      {isLarge && (
        <div class="tiles" onKeyDown={moveFocus}>
          {racks.map((rack, at) => {
            const { worst, words } = lookOf(rack);
            const label = `${nameOf(rack)}: ${words}`;
            return (
              <a
                key={rack.id}
                class={`cell ${worst}`}
                href={linkTo('rack', rack.id)}
                tabIndex={at === 0 ? 0 : -1}
                title={label}
                aria-label={label}
              >
                {LOOKS[worst].sign || null}
              </a>
            );
          })}
        </div>
      )}
      <p class="hint">
        {isLarge && 'Each small square is a rack, and shows its most urgent node. '}
        In a rack, squares are trays, circles are switches and bars are power shelves.
      </p>
    </Section>
  );
}

function Cabinet({ rack, isFirst }: { rack: Rack; isFirst: boolean }): VNode {
  return (
    <a
      class="rack"
      data-worst={worstIn(rack)}
      href={linkTo('rack', rack.id)}
      tabIndex={isFirst ? 0 : -1}
      aria-label={`${nameOf(rack)}: ${describe(rack)}`}
    >
      <header>
        <b>{nameOf(rack)}</b> <small>{describe(rack, 1)}</small>
      </header>
      {(['trays', 'switches', 'powerShelves'] as const).map(
        (kind) =>
          rack[kind] && (
            <div class={kind}>
              {[...rack[kind].slice(0, CELLS_IN_A_RACK)].map((cell) => (
                <Cell condition={CONDITION_OF.get(cell) ?? 'unknown'} />
              ))}
              {rack[kind].length > CELLS_IN_A_RACK && <small>+{amount(rack[kind].length - CELLS_IN_A_RACK)}</small>}
            </div>
          ),
      )}
    </a>
  );
}

/** The plan is one stop for the Tab key, and the arrow keys move within it. */
function moveFocus(event: KeyboardEvent): void {
  const racks = [...(event.currentTarget as HTMLElement).children] as HTMLElement[];
  const across = racks.findIndex((rack) => rack.offsetTop > (racks[0]?.offsetTop ?? 0));
  const down = across > 0 ? across : 0;
  const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -down, ArrowDown: down }[event.key];
  if (step === undefined) return;
  event.preventDefault();
  racks[racks.indexOf(event.target as HTMLElement) + step]?.focus();
}
