// The ways in which people save files. Texts are bytes, held as Latin-1. Each form is `(text, path) => text`.
import { isCollection, isScalar, parseAllDocuments, visit } from 'yaml';

export const utf8 = (text) => Buffer.from(text).toString('latin1');

export const HCL = /\.(tf|tofu|hcl|tfvars|tfbackend)$/;
export const YAML = /\.ya?ml$/;
const HASH_COMMENTS = /\.(tf|tofu|hcl|tfvars|tfbackend|ya?ml|toml|sh|tool-versions)$|Makefile|Dockerfile|justfile/;
const VERSION_FILE = /\.(terraform-version|terragrunt-version|tfswitchrc)$/;

const only = (pattern, change) => (text, path) => (pattern.test(path) ? change(text) : text);

// Shift-JIS puts the bytes of "\", "{" and "|" inside characters; 0x85 and 0xa0 are spaces to some readers.
const COMMENTS = {
  Russian: utf8('Не менять вручную'),
  'Japanese and Korean': utf8('手で変更しない 수정 금지 🚧'),
  'Latin-1': 'ne pas \xe9diter\xa0!',
  'Windows-1251': '\xcd\xe5 \xec\xe5\xed\xff\xf2\xfc\x85',
  'Shift-JIS': '\x95\x5c\x8e\xa6 \x96\x7b\x94\xd4 \x83\x7c\x81\x5b\x83\x67',
};

// Below the comments at the top, since shebangs and Dockerfile directives must stay first.
const commented = (comment) =>
  only(HASH_COMMENTS, (text) => text.replace(/^(#.*\n)*/, (head) => `${head}# ${comment}\n`));

function restyled(change) {
  return only(YAML, (text) => {
    const documents = parseAllDocuments(text, { schema: 'failsafe' });
    documents.forEach(change);
    return documents.map((document) => document.toString({ lineWidth: 0 })).join('');
  });
}

/** Collections and values get an anchor, and a collection that repeats an earlier one becomes its alias. */
function anchor(document) {
  const seen = new Map();
  let count = 0;
  visit(document, (key, node) => {
    const isValue = key !== 'key' && isScalar(node) && node.value !== '';
    if (node?.anchor || !(isCollection(node) || isValue)) return undefined;
    const content = JSON.stringify(node);
    if (isCollection(node) && seen.has(content)) return document.createAlias(seen.get(content));
    node.anchor = `a${count++}`;
    if (isCollection(node)) seen.set(content, node);
    return undefined;
  });
}

/** Collections of one-line scalars go on one line, as people write them. */
function flow(document) {
  const isShort = (node) => isScalar(node) && !node.value.includes('\n') && !node.comment;
  visit(document, {
    Collection(key, node) {
      if (key !== null && node.items.every((item) => isShort(item.key ? item.value : item))) node.flow = true;
    },
  });
}

/** These change a file's layout, so results are compared by their values. */
export const YAML_STYLES = {
  anchors: restyled(anchor),
  'flow style': restyled(flow),
  'several documents': (text, path) => {
    if (!YAML.test(path)) return text;
    // GitLab takes a second document only as a header.
    return /gitlab-ci|^ci\//.test(path) ? `spec:\n  inputs: {}\n---\n${text}` : `${text}---\nowner: platform\n`;
  },
};

/** One form is drawn from each group, and they are applied in this order. */
export const TEXT_FORMS = {
  indentation: { tabs: only(/\.(tf|tofu|hcl|json)$/, (text) => text.replace(/^( {2})+/gm, tabsFor)) },
  comments: Object.fromEntries(Object.entries(COMMENTS).map(([name, comment]) => [name, commented(comment)])),
  versions: {
    'a leading v': only(VERSION_FILE, (text) => `v${text}`),
    'stray spaces': only(VERSION_FILE, (text) => ` ${text.trim()} \t\n\n`),
  },
  end: { 'no final newline': (text) => text.replace(/\n$/, '') },
  endings: {
    CRLF: (text) => text.replaceAll('\n', '\r\n'),
    // By each line's own content, so that a line that is not edited has the same ending before and after.
    mixed: (text) => text.replace(/([^\n]*)\n/g, (whole, line) => (line.length % 2 ? `${line}\r\n` : whole)),
  },
  start: { BOM: (text) => `\xef\xbb\xbf${text}` },
};

function tabsFor(spaces) {
  return '\t'.repeat(spaces.length / 2);
}

const MODULES = /(?<![\w-])modules\//g;

/** Applied to paths, and to the texts that name them. */
export const NAMES = {
  'non-ASCII': (text) => text.replace(MODULES, 'модули/').replace(/\bmain\.(tf|tofu)\b/g, '構成.$1'),
  spaces: (text) => text.replace(MODULES, 'our modules/').replace(/\bmain\.(tf|tofu)\b/g, 'main file.$1'),
};
