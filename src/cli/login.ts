import { Command, InvalidArgumentError, Option } from 'commander';
import { isSafeForTokens } from '../core/local-user.js';
import { printable } from '../core/text.js';

export function loginCommand(): Command {
  const setting = (flags: string, text: string, variable: string): Option => new Option(flags, text).env(variable);
  return new Command('login')
    .description('sign in through a browser, and print a token for MNME_TOKEN')
    .addOption(
      setting('--issuer <url>', "the site's OpenID provider", 'MNME_ISSUER').argParser(issuer).makeOptionMandatory(),
    )
    .addOption(setting('--client-id <id>', "mnme's client there", 'MNME_CLIENT_ID').default('mnme'))
    .addOption(
      setting(
        '--audience <name>',
        "the site's api.oidc.audience, if the provider must be asked for it",
        'MNME_AUDIENCE',
      ),
    )
    .addOption(setting('--scope <scopes>', 'what to ask for', 'MNME_SCOPE').default('openid profile'))
    .action(async (flags: { issuer: string; clientId: string; audience?: string; scope: string }) => {
      const { signIn } = await import('../drivers/oidc.js');
      console.log(
        await signIn(flags, (address, code) =>
          console.error(printable(`Open ${address} and confirm the code ${code}`)),
        ),
      );
    });
}

function issuer(value: string): string {
  if (isSafeForTokens(value)) return value;
  throw new InvalidArgumentError('expected an address that begins with https://');
}
