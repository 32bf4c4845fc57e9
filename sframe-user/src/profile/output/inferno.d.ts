// What mend.js uses of inferno's script.
declare var search: (text: string) => void;
declare var zoom: (frame: Element) => void;
declare var unzoom: () => void;
declare var g_to_func: (frame: Element) => string;
declare var searching: number;
declare var matchedtxt: Element;
declare function reset_search(): void;
declare function get_params(): Record<string, string>;
declare function parse_params(parameters: Record<string, string>): string;
