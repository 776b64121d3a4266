"""Praat's backslash trigraphs, by which a label in ASCII holds any letter or phonetic symbol."""

import re

# Two characters, and what they stand for after a backslash. Diacritics and Hebrew come last.
_TABLE = """
!d¡ "l“ "p″ "r” '1ˈ '2ˌ 'p′ +-± --– ->→ -m− ..⋯ .3∴ .c· .fˑ /d∕ 9-ʢ 9eʕ :-÷ :fː <-← <<« <=⇐ <>↔
<_≤ =/≠ =3≡ =>⇒ =~≅ >>» >_≥ ?-ʡ ?d¿ ?gʔ A"Ä A'Á A;Ą A^Â A`À AeÆ AlΑ AoÅ At∀ A~Ã BeΒ C'Ć C,Ç C<Č
CiΧ D-Đ D<Ď DeΔ E"Ë E'É E;Ę E<Ě E^Ê E`È EpΕ Er∃ EtΗ FIﬁ FLﬂ FiΦ G<Ǧ G^ʛ GaΓ I"Ï I'Í I^Î I`Ì IoΙ
KaΚ L/Ł LaΛ Lp£ MuΜ N'Ń N<Ň NuΝ N~Ñ O"Ö O'Ó O.ʘ O/Ø O:Ő O^Ô O`Ò Oeɶ OmΩ OnΟ O|∅ O~Õ PiΠ PsΨ R<Ř
RoΡ S'Ś S<Š SS§ SiΣ T<Ť TM™ TaΤ TeΘ ThÞ Tt⊥ U"Ü U'Ú U:Ű U^Û U`Ù UoŮ UpΥ Vr√ XiΞ Y"Ÿ Y'Ý Y=¥ Z!Ż
Z'Ź Z<Ž ZeΖ ^#⇑ ^9ˁ ^?ˀ ^Gᶭ ^Hʱ ^Mᵚ ^Nᵑ ^Yᶣ ^fᶠ ^gˠ ^hʰ ^jʲ ^lˡ ^mᵐ ^nⁿ ^sˢ ^wʷ ^xˣ ^yʸ ^|↑ _#⇓
_u‿ _|↓ a"ä a'á a;ą a^â a_ª a`à abɒ aeæ alα an∧ aoå apʼ asɑ atɐ ayɒ a~ã b^ɓ bcʙ beβ bfβ bs\\ bu•
c'ć c,ç c/¢ c<č c=⊂ ccɕ cfχ ciχ cl♣ co© ctɔ cu¤ d-đ d.ɖ d<ď d^ɗ dd∂ deδ dg° dhð di♦ e"ë e'é e-ɘ
e;ę e<ě e=∈ e^ê e`è efɛ epε eq⇔ erɜ etη eu€ f.ɽ f2ϕ f5❀ fdƒ ffɸ fhɾ fiφ g<ǧ g^ɠ gaγ gcɢ gfɣ gsɡ
h-ħ h^ɦ hcʜ he♥ hjɧ hr˞ hsʊ htɥ i"ï i'í i-ɨ i^î i`ì icɪ idɿ in∫ ioι irʅ j-ɟ j^ʄ jcʝ kaκ kbɞ l-ɬ
l.ɭ l/ł laλ lcʟ lzɮ l~ɫ mjɱ mlɰ mtɯ muμ n'ń n.ɳ n<ň ncɴ ngŋ ni∩ njɲ no¬ nuν n~ñ o"ö o'ó o+⊕ o-ɵ
o/ø o2ϖ o:ő o^ô o_º o`ò oc∝ oeœ omω onο oo∞ or∨ ox⊗ o~õ pf☞ piπ psψ r.ɻ r<ř rcʀ re® rhɤ riʁ rlɺ
roρ rtɹ s'ś s.ʂ s2ς s<š sUוּ shʃ siσ sp♠ srɚ ssß su∑ swə t.ʈ t2ϑ t<ť tSʧ taτ teθ tfθ thþ tm™ tsʦ
u"ü u'ú u-ʉ u:ű u^û u`ù un_ uoů upυ uu∪ vOוֹ vsʋ vtʌ wtʍ xiξ xx× y"ÿ y'ý ycʏ ytʎ z!ż z'ź z.ʐ z<ž
zcʑ zeζ zhʒ |-ǂ |1ǀ |2ǁ ||¶ ~~≈
'^\u0301 +v\u031f -^\u0304 -v\u0320 0^\u030a 0v\u0325 3v\u0339 :^\u0308 :v\u0324 Dv\u033b
N^\u0306 Nv\u032a T(\u0318 T)\u0319 T^\u031d Tv\u031e Uv\u033a ^^\u0302 `^\u0300 cn\u031a
cv\u031c li\u0361 nv\u032f v^\u030c x^\u033d |v\u0329 ~<\u0334 ~^\u0303 ~v\u0330 9+\u05e2
?+\u05d0 B+\u05d1 C%\u05e5 C+\u05e6 D+\u05d3 G+\u05d2 H+\u05d4 J+\u05d9 K%\u05da K+\u05db
L+\u05dc M%\u05dd M+\u05de N%\u05df N+\u05e0 P%\u05e3 P+\u05e4 Q+\u05e7 R+\u05e8 S+\u05e1
T+\u05ea V+\u05d5 W+\u05e9 X+\u05d7 Y+\u05d8 Z+\u05d6 cE\u05b5 dq\u05bc hI\u05b4 hO\u05b9
pA\u05b7 qA\u05b8 qU\u05bb sE\u05b6
"""
_CHARACTERS = {entry[:2]: entry[2:] for entry in _TABLE.split()}
_TRIGRAPH = re.compile(r"\\([^\s\\]{2})")


def from_trigraphs(label: str) -> str:
    r"""A label as Praat shows it.

    >>> from_trigraphs(r"caf\e' \sh\ic\xy")
    'café ʃɪ\\xy'
    """
    return _TRIGRAPH.sub(lambda match: _CHARACTERS.get(match[1], match[0]), label)
