// The `required_providers` entries that spell out HashiCorp's registry.
import {
  OPENTOFU_REGISTRY,
  parseProviderSource,
  TERRAFORM_REGISTRY,
  type ProviderAddress,
} from '../../core/addresses.js';
import { memoize } from '../../core/collections.js';
import type { Splice } from '../../core/edit.js';
import { textOf } from '../../core/range.js';
import type { Document } from '../../estate/document.js';
import { configurationOf, type Module } from '../../estate/module.js';
import { itemOf, stringOf } from '../../hcl/query.js';
import { quote } from '../../hcl/quote.js';
import { requiredProvidersIn } from '../locks/requirements.js';

/** Spares most files a closer look. An escape could spell the host too. */
const MAY_NAME_HOST = /terraform\.io|\\u/i;

export interface HostedSource {
  readonly document: Document;
  readonly offset: number;
  readonly provider: ProviderAddress;
  /** `NAMESPACE/TYPE`. */
  readonly name: string;
  readonly withoutHost: Splice;
}

export const hostedSourcesIn = memoize((module: Module): readonly HostedSource[] =>
  configurationOf(module)
    .filter(({ text }) => text.includes('required_providers') && MAY_NAME_HOST.test(text))
    .flatMap(hostedIn),
);

const hostedIn = memoize((document: Document): HostedSource[] =>
  requiredProvidersIn(document).flatMap(({ value }): HostedSource[] => {
    const item = itemOf(value, 'source');
    const written = stringOf(item?.value) ?? '';
    const provider = parseProviderSource(written, OPENTOFU_REGISTRY);
    if (!item || provider?.host !== TERRAFORM_REGISTRY) return [];
    const { start, end } = item.value;
    const host = written.slice(0, written.indexOf('/') + 1);
    // Only the host is touched where possible, since Terragrunt may put the rest together for each unit.
    const withoutHost = textOf(document.text, item.value).startsWith(`"${host}`)
      ? { start: start + 1, end: start + 1 + host.length, text: '' }
      : { start, end, text: quote(written.slice(host.length), document.body.syntax) };
    return [{ document, offset: item.start, provider, name: `${provider.namespace}/${provider.type}`, withoutHost }];
  }),
);
