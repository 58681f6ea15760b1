// Loads page.js. This script is no module, so that it also runs where modules cannot load.
(() => {
  function explain(reason) {
    const status = Object.assign(document.createElement("span"), { role: "status" });
    const button = Object.assign(document.createElement("button"), {
      type: "button",
      className: "editor-button primary",
      textContent: "Edit and run",
      onclick: () => (status.textContent = reason),
    });
    const bar = Object.assign(document.createElement("div"), { className: "editor-bar" });
    bar.append(button, status);
    document.querySelector(".notebook-download")?.after(bar);
  }

  if (location.protocol == "file:") {
    explain(
      "Browsers cannot start Python from a file. Run “python -m http.server” in the site’s " +
        "folder, and open the address that it prints.",
    );
  } else {
    import("./page.js").catch((error) => {
      explain("The editor did not download. Check your connection, and reload the page.");
      throw error;
    });
  }
})();
