// Views describe elements with h(), and render() brings the document into line with that. It
// changes only what differs, so a refresh keeps the focus, the selection and what is being typed.
//
// Strings only ever become text nodes and attribute values: nothing here parses markup.

const SVG = "http://www.w3.org/2000/svg";

// What could hide or reorder the text around it. Line breaks and tabs are harmless in a page.
const DECEPTIVE = /(?![\n\t\u200d])[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu;

const described = new WeakMap();

// `tag` may carry classes, as in "td.number". A `key` ties an element to one item of a list.
// Children may be nested in arrays; null, undefined, false and "" are left out.
export function h(tag, ...rest) {
  const hasProps = rest[0]?.constructor === Object && !("tag" in rest[0]);
  const { key, ...props } = hasProps ? rest.shift() : {};
  const [name, ...classes] = tag.split(".");
  if (classes.length > 0) {
    props.class = classes.join(" ");
  }
  return { tag: name, key, props, children: rest };
}

function spellOut(text) {
  return text.replace(DECEPTIVE, (found) => `\\u{${found.codePointAt(0).toString(16)}}`);
}

// What is left out keeps its place in the count, so its coming and going moves no sibling.
function identify(children) {
  return [children]
    .flat(Number.POSITIVE_INFINITY)
    .map((child, index) => ({
      child,
      id: `${child?.tag} ${child?.key === undefined ? index : `=${child.key}`}`,
    }))
    .filter(({ child }) => child || child === 0);
}

function create(parent, child) {
  if (!child.tag) {
    return document.createTextNode("");
  }
  const isSvg = child.tag === "svg" || parent.namespaceURI === SVG;
  return isSvg ? document.createElementNS(SVG, child.tag) : document.createElement(child.tag);
}

function setProp(element, name, value) {
  if (name.startsWith("on") || name === "value") {
    element[name] = value ?? null;
  } else if (value === undefined || value === false) {
    element.removeAttribute(name);
  } else {
    element.setAttribute(name, value === true ? "" : value);
  }
}

function update(node, child, id) {
  const before = described.get(node)?.props ?? {};
  described.set(node, { id, props: child.props });
  if (!child.tag) {
    const text = spellOut(String(child));
    if (node.data !== text) {
      node.data = text;
    }
    return;
  }
  patch(node, child.children);
  for (const name of Object.keys({ ...before, ...child.props })) {
    if (before[name] !== child.props[name]) {
      setProp(node, name, child.props[name]);
    }
  }
}

function patch(parent, children) {
  const wanted = identify(children);
  const ids = new Set(wanted.map(({ id }) => id));
  const kept = new Map();
  for (const node of [...parent.childNodes]) {
    const id = described.get(node)?.id;
    if (ids.has(id) && !kept.has(id)) {
      kept.set(id, node);
    } else {
      node.remove();
    }
  }
  let next = parent.firstChild;
  for (const { child, id } of wanted) {
    const node = kept.get(id) ?? create(parent, child);
    kept.delete(id);
    if (node === next) {
      next = node.nextSibling;
    } else {
      parent.insertBefore(node, next);
    }
    update(node, child, id);
  }
}

export function render(parent, children) {
  const focused = document.activeElement;
  patch(parent, children);
  if (focused !== document.activeElement && focused?.isConnected) {
    focused.focus({ preventScroll: true }); // a row that moves loses it
  }
}
