// Views describe the page with `h`, and `patch` changes only what differs, so focus and animations survive a refresh.
// A string always becomes a text node: nothing that a device sends is ever parsed as HTML.

const SVG_TAGS = new Set(["svg", "path", "line"]);

/** `h("a.pill.good", {href}, "text", [more])`. The properties may be left out, and so may any falsy child but 0. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const given = rest[0]?.constructor === Object && !rest[0].tag ? rest.shift() : {};
  const props = { ...given, class: [...classes, given.class].filter(Boolean).join(" ") || null };
  return { tag: tag || "div", props, children: rest.flat(Infinity).filter((child) => child || child === 0) };
}

export function patch(parent, children) {
  children.forEach((child, index) => {
    let node = parent.childNodes[index];
    if (!node || node.nodeName.toLowerCase() !== (child.tag ?? "#text")) {
      const made = create(child.tag);
      node ? node.replaceWith(made) : parent.append(made);
      node = made;
    }
    if (child.tag) {
      setProperties(node, child.props);
      patch(node, child.children);
    } else if (node.data !== String(child)) {
      node.data = child;
    }
  });
  while (parent.childNodes.length > children.length) parent.lastChild.remove();
}

function create(tag) {
  if (!tag) return document.createTextNode("");
  return SVG_TAGS.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
}

function setProperties(node, props) {
  const old = node.props ?? {};
  node.props = props;
  for (const name of Object.keys({ ...old, ...props })) {
    const value = props[name];
    if (value === old[name]) continue;
    if (name.startsWith("on")) node[name] = value ?? null;
    else if (name === "style")
      node.style.cssText = value ?? ""; // the policy forbids the attribute
    else if (value == null || value === false) node.removeAttribute(name);
    else node.setAttribute(name, value === true ? "" : value);
  }
}
