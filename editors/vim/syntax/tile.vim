" Syntax of tilec's .tile files, for Vim and Neovim.
if exists('b:current_syntax')
  finish
endif

syn keyword tileKeyword break else fn for if import kernel let require return shared var while
syn keyword tileType bf16 bool e4m3 e5m2 f16 f32 i16 i32 i64 i8 u16 u32 u8
syn keyword tileConstant false inf none true

" These words are also free to be names, so they count only where they have their meaning.
syn match tileBuiltin /\v<(abs|all|any|argmax|argsort|atomic_add|atomic_cas|atomic_exchange|atomic_max|atomic_min|bitcast|cdiv|ceil|concat|cos|cumprod|cumsum|derivative|dot|erf|exp|exp2|expm1|floor|iota|log|log1p|log2|max|min|permute|popcount|pow|print|random|reduce|reshape|round|rsqrt|scan|sigmoid|sin|sort|sqrt|sum|tanh|truncate|where)>\ze\s*\(/
syn match tileClause /\v<(grid|pad|pipeline|swizzle|threads)>\ze\s*\(/
syn match tileClause /\v<(in|inout|out|step)>\ze\s+%([[:alnum:]_({]|-\S)/
syn match tileClause /\v<(reverse|unroll)>\ze\s*[[:alpha:]{]/
syn match tileClause /\v%(%(^|[{};])\s*)@<=(continue)\ze\s*;/
syn match tileMember /\v%(\.@1<!\.)@2<=(T|bits|rank|shape|type)>/

syn match tileName /\v%(<%(kernel|fn)\s+)@<=\h\w*/
syn match tileNumber /\v<0[xX]\x+>|%(<\d+%(\.\d+)?|\.@1<!\.\d+)%([eE][-+]?\d+)?>/
syn match tileOperator /@\|+:\|\.\./
syn match tileEscape /\\[nt\\"]/ contained
syn region tileText start=/"/ skip=/\\./ end=/"/ oneline contains=tileEscape
syn region tileComment start="//" end="$" contains=@Spell
syn region tileComment start="/\*" end="\*/" contains=@Spell
syn sync ccomment tileComment

hi def link tileKeyword Statement
hi def link tileClause Statement
hi def link tileType Type
hi def link tileConstant Constant
hi def link tileBuiltin Function
hi def link tileMember Identifier
hi def link tileName Function
hi def link tileNumber Number
hi def link tileOperator Operator
hi def link tileEscape SpecialChar
hi def link tileText String
hi def link tileComment Comment

let b:current_syntax = 'tile'
